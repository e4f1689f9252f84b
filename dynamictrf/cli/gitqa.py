"""`gitqa`: build the GITQA dataset, fine-tune a model on it, and evaluate models on it."""

import os
from pathlib import Path
from typing import Annotated

import typer

from dynamictrf.cli.outputs import refuse_overwriting

app = typer.Typer(help="Build the GITQA dataset, and fine-tune GITA.", no_args_is_help=True)

Data = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `gitqa build` wrote.")]
_SUBSETS = "base, layout, shape, node_style, width or aug"
_GPU_POOL = "dynamictrf-gpu"


@app.command()
def build(
    questions: Annotated[Path, typer.Argument(help="A question file.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The dataset's folder.")],
    aug: Annotated[bool, typer.Option("--aug", help="All 14 styles: --subset aug.")] = False,
    subset: Annotated[str | None, typer.Option(help=f"The styles: {_SUBSETS}.")] = None,
    difficulty: Annotated[list[str] | None, typer.Option(help="Only this. Repeatable.")] = None,
    prompts: Annotated[Path | None, typer.Option(help="A file of other prompt wording.")] = None,
    draw_timeout: Annotated[float, typer.Option(help="Seconds for one picture.")] = 30,
) -> None:
    """Draw and describe every question. Run it again to resume."""
    from dynamictrf.cli.prefect_server import prefect_server
    from dynamictrf.console import counted, notice, printable
    from dynamictrf.gita.building import check_folder
    from dynamictrf.gita.dataset import QUESTIONS, WORDING
    from dynamictrf.gita.settings import Build, settings_from
    from dynamictrf.readers.text import read_bytes

    settings = settings_from(
        Build,
        questions=questions,
        out=out,
        subset=subset or ("aug" if aug else "base"),
        difficulties=difficulty,
        prompts=prompts,
        draw_timeout_s=draw_timeout,
    )
    read_bytes(questions)
    check_folder(out)
    replaced = [out / name for name in (QUESTIONS, WORDING, "data", "parquet")]
    refuse_overwriting(replaced, [questions, prompts])
    with prefect_server():
        from dynamictrf.flows import gitqa

        counts = gitqa.build(settings)
    print(printable(counts.to_string(index=False)))
    notice(f"{out} holds {counted(counts['samples'].sum(), 'sample')}.")


@app.command()
def finetune(
    data: Data,
    out: Annotated[Path, typer.Option("--out", "-o", help="The adapter's folder.")],
    model: Annotated[str | None, typer.Option(help="A hub name or a folder.")] = None,
    modality: Annotated[str | None, typer.Option(help="text, vision or both.")] = None,
    subset: Annotated[str | None, typer.Option(help=f"The styles: {_SUBSETS}.")] = None,
    steps: Annotated[int | None, typer.Option(help="Default: one epoch.")] = None,
    settings: Annotated[Path | None, typer.Option(help="A TOML file: see docs/gita.md.")] = None,
    deploy: Annotated[bool, typer.Option("--deploy", help="Deploy it to --pool instead.")] = False,
    pool: Annotated[str, typer.Option(help="A Prefect work pool with a GPU.")] = _GPU_POOL,
) -> None:
    """Train LoRA and the projector (by default SmolVLM-256M's, on both modalities).

    Run it again to resume. For several GPUs, start it with `accelerate launch -m dynamictrf`.
    """
    from dynamictrf.cli.prefect_server import configured_server, prefect_server
    from dynamictrf.console import notice
    from dynamictrf.gita.dataset import Manifest
    from dynamictrf.gita.plan import plan_finetune
    from dynamictrf.gita.settings import Finetune, settings_from

    chosen = settings_from(
        Finetune,
        settings,
        data=data,
        out=out,
        model=Path(model) if model and Path(model).is_dir() else model,
        modality=modality,
        subset=subset,
        steps=steps,
    )
    if deploy:
        from dynamictrf.deployments.deploy import deploy_flow
        from dynamictrf.flows import gitqa

        Manifest.read(data)
        parameters = {"settings": chosen.model_dump(mode="json")}
        with configured_server():
            name = deploy_flow(gitqa.finetune, out.resolve().name, pool, parameters)
        notice(f"Deployed to the pool {pool}. Start it with: prefect deployment run '{name}'")
        return

    plan = plan_finetune(chosen)
    if "RANK" in os.environ:  # One of a launcher's processes: each would start its own flow.
        from dynamictrf.gita.training import train

        train(plan)
    elif not plan.done:
        with prefect_server():
            from dynamictrf.flows import gitqa

            gitqa.finetune(chosen)
    if os.environ.get("RANK", "0") == "0":
        notice(
            "The adapter is ready. To use it, put this in an experiment file:\n"
            f"[model]\nprovider = 'local'\nname = '{chosen.model}'\nadapter = '{chosen.out}'"
            + "\nimage_splitting = true"
            * chosen.image_splitting
        )


@app.command()
def evaluate(
    data: Data,
    experiments: Annotated[list[Path], typer.Argument(help="An experiment file for each model.")],
    modality: Annotated[
        list[str] | None,
        typer.Option(help="text, vision or both. Repeatable. Default: an adapter's own, or all."),
    ] = None,
    subset: Annotated[str | None, typer.Option(help=f"The styles: {_SUBSETS}.")] = None,
    per_task: Annotated[int | None, typer.Option(help="Only this many questions a task.")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Also write each graded reply to this table.")
    ] = None,
) -> None:
    """Print accuracy on the test split by modality, difficulty, augmentation subset and style."""
    from dynamictrf.cli.prefect_server import prefect_server
    from dynamictrf.console import printable
    from dynamictrf.gita.dataset import Manifest
    from dynamictrf.gita.evaluation import PartlyScoredError, as_text, paper_tables
    from dynamictrf.gita.settings import SampleChoice, settings_from
    from dynamictrf.readers.rows import check_table_path, write_table
    from dynamictrf.settings import load_experiment

    scope = settings_from(SampleChoice, modalities=modality, subset=subset, per_task=per_task)
    loaded = [load_experiment(path) for path in experiments]
    Manifest.read(data)
    if out:
        check_table_path(out)
    with prefect_server():
        from dynamictrf.flows import gitqa

        try:
            scores, stop = gitqa.evaluate(data.resolve(), loaded, scope), None
        except PartlyScoredError as error:
            scores, stop = error.scores, error
    print(printable(as_text(paper_tables(scores))))
    if out:
        write_table(scores, out)
    if stop:
        raise stop
