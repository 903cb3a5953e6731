"""The mean and covariance of a Gaussian after a linear map or a non-linearity."""
