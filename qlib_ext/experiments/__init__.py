"""Work on whole workflows and finished runs: rolling, sweeps, blends, daily picks and the leak audit."""
