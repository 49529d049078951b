"""`python -m kinema4d_ros` is the `kinema4d` command."""

from kinema4d_ros.cli.main import main

if __name__ == "__main__":
    main()
