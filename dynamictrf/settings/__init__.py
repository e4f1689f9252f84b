"""The experiment: one model for the TOML file, the flows' parameter and the Prefect form."""

from dynamictrf.settings.experiment import Experiment
from dynamictrf.settings.loading import load_experiment

__all__ = ["Experiment", "load_experiment"]
