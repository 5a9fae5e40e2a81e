"""The computations on one clip. They take arrays and yield arrays, and know no Luigi or HDF5."""
