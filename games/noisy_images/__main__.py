import sys

from games.noisy_images import main

if __name__ == "__main__":
    main(sys.argv[1:])
