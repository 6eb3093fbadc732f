import typer


def doctor() -> None:
    """Check that this machine can run outside code safely."""
    from evaluator.hub import Hub
    from evaluator.paths import home
    from evaluator.running.gpus import find_gpus
    from evaluator.running.machine import Machine

    problem = Machine.examine(home() / "runner", Hub()).problem
    print(f"FAILED  sandbox: {problem}" if problem else "ok      sandbox: no canary was reached")
    print(
        f"ok      devices: {', '.join(gpu.name for gpu in find_gpus()) or 'no GPU, so jobs run on the CPU'}"
    )
    raise typer.Exit(1 if problem else 0)
