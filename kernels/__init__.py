"""Native source, installed as `capsnet.kernels.sources`. Import `capsnet.kernels` to run it."""
