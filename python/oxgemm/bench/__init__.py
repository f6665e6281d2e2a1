"""`python -m oxgemm.bench` checks the operations and whole models, and times them beside PyTorch's."""
