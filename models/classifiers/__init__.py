"""Linear SVMs, their calibration and fusion, and the measures of accuracy."""
