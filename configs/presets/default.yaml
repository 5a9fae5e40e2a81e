# The paper's depth two-stream with early fusion, on frozen networks: every setting at its default.
