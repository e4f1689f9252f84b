"""What the user is told about replies as they come in."""

from dynamictrf.console import counted, notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.storage.ledger import Account


class Watch:
    def __init__(self, ws: Workspace) -> None:
        self._model = ws.experiment.model
        self._served = set(ws.cache.index().served_models)
        self._told_of_overrun = False

    def tell(self, account: Account) -> None:
        for served in account.served_models:
            if self._served and served not in self._served:
                notice(
                    f"The served model changed: {served} now answers for {self._model.name}, after "
                    f"{', '.join(sorted(self._served))}. Replies record which one served them. "
                    "To ask everything afresh, set a new model.revision."
                )
            self._served.add(served)
        if account.overruns and not self._told_of_overrun:
            self._told_of_overrun = True
            notice(
                f"Overrun: {counted(account.overruns, 'reply', 'replies')} had more than "
                f"max_tokens = {self._model.max_tokens} tokens, so the server ignores the cap. "
                "They are counted at their real cost. Try the other model.max_tokens_field."
            )
