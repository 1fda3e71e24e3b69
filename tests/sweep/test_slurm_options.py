"""What a job asks for. These need no cluster."""

import pytest

from compolab.errors import InputError
from compolab.experiments.sweep.slurm_options import Slurm


@pytest.mark.parametrize(
    ("settings", "minutes"),
    [
        ({}, 60),
        ({"time": 7}, 7),
        ({"options": {"time": 30}}, 30),
        ({"options": {"--time": "1-0"}}, 1440),
    ],
)
def test_the_time_limit_is_known_however_it_is_given(settings, minutes):
    assert Slurm(**settings).minutes == minutes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time": "30"}, "or --slurm_time, not both"),
        ({"gpus-per-node": "1"}, "or --slurm_gpus, not both"),
        ({"signal": "USR1@5"}, "needs its own signal"),
        ({"--sig": "USR1@5"}, "in full: signal"),
        ({"time-min": "5"}, "must know its time limit"),
        ({"no-requeue": True}, "is requeued"),
        ({"arr": "0-9"}, "in full: array"),
        ({"job": "a"}, "in full: job-name"),
        ({"-t": "30"}, "long name"),
        ({"time 30": True}, "long name"),
        ({"comment": "a\n#SBATCH --time=1"}, "long name"),
        ({"tasks-per-node": "2"}, "must be 1"),
    ],
)
def test_an_option_that_collides_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Slurm(time=10, gpus=1, options=options)


@pytest.mark.parametrize("time", ["0", "2", "1:30", "UNLIMITED", "1:2:3:4", True])
def test_a_time_without_room_for_the_warning_is_refused(time):
    with pytest.raises(InputError, match="time limit"):
        Slurm(options={"time": time})
