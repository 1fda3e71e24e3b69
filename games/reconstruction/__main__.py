import sys

from games.reconstruction import main

if __name__ == "__main__":
    main(sys.argv[1:])
