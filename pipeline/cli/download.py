"""`depth2action download`: fetch the weights that a configuration needs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from configs.loading import load_settings
from models.streams import check_streams
from pipeline.cli.flags import add_run_flags, run_flags
from tasks.running.job import Job
from tasks.steps.depth import depth_step
from tasks.steps.features import frozen_step
from tasks.steps.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    add_run_flags(parser, needs_dataset=False)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    if arguments.dataset:
        settings = Job(run_flags(arguments)).settings
    else:
        settings = load_settings(arguments.config, arguments.set)
        check_streams(settings)
    workspace = Workspace(Path(arguments.work_dir), settings)
    if settings.method == "prnn":
        steps = depth_step(workspace).lineage()
    else:
        streams = settings.streams.values()
        steps = [step for stream in streams for step in frozen_step(workspace, stream).lineage()]
    for weights in dict.fromkeys(weights for step in steps for weights in step.weights):
        print(weights.fetch())
