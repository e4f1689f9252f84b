"""The Prefect server of one command, as a script: `prefect server start`, less its command line."""

import gc
import sys

if __name__ == "__main__":
    gc.set_threshold(200_000)  # Starting makes many objects, and hardly any garbage.
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app()
    gc.freeze()
    uvicorn.run(
        app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", ws_ping_interval=None
    )
