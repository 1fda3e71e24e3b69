from games.noisy_images.options import NoisyImageOptions
from games.spec import run_command

if __name__ == "__main__":
    run_command("games.noisy_images", NoisyImageOptions)
