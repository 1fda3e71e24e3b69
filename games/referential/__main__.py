from games.referential.options import ReferentialOptions
from games.spec import run_command

if __name__ == "__main__":
    run_command("games.referential", ReferentialOptions)
