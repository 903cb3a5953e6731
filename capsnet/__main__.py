"""`python -m capsnet`."""

from capsnet.cli import main

if __name__ == "__main__":
    main()
