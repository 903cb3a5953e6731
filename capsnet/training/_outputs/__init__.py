"""What is made of a trained run: figures, the report and embeddings."""
