"""From files to one table of runs: bootvit's own outputs, and other tools' exports."""
