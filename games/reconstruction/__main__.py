from games.reconstruction.options import ReconstructionOptions
from games.spec import run_command

if __name__ == "__main__":
    run_command("games.reconstruction", ReconstructionOptions)
