"""What the user is told about replies as they come in."""

from dynamictrf.console import counted, notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.storage.ledger import Account


class Watch:
    def __init__(self, ws: Workspace) -> None:
        self._model = ws.experiment.model
        self._served = set(ws.cache.index().served_models)
        self._cache = ws.cache
        self._told_of_overrun = self._told_of_pictures = False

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
        if self._model.budget_usd is not None and not self._told_of_pictures:
            self._tell_of_dear_pictures()

    def _tell_of_dear_pictures(self) -> None:
        if (most := self._cache.index().most_read_with_picture) > 2 * self._model.max_image_tokens:
            self._told_of_pictures = True
            notice(
                f"A prompt with a picture took {most:,} input tokens, and max_image_tokens is "
                f"{self._model.max_image_tokens:,}. Calls are now reserved at the higher figure. "
                'model.image_detail = "low" costs less, but a change to it buys every reply anew.'
            )
