"""The experiment: one model for the TOML file, the flows' parameter and the Prefect form."""

from dynamictrf.settings.experiment import Experiment, load_experiment

__all__ = ["Experiment", "load_experiment"]
