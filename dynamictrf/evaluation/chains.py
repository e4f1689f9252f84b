"""Scoring a baseline of several calls as one reply."""

import pandas as pd

from dynamictrf.evaluation.methods import CHAINS

_SUMMED = ["tokens", "input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "seconds"]


def fold_chains(replies: pd.DataFrame) -> pd.DataFrame:
    """Keep each chain's last reply, with the tokens, cost and time of all of its calls.

    It counts as cut off if any of them was. A chain that lacks a reply gives no answer.
    """
    replies = replies.astype(dict.fromkeys(_SUMMED, float)).reset_index(drop=True)
    for last, steps in CHAINS.items():
        in_chain = replies["trf"].isin([step.label for step in steps])
        if not in_chain.any():
            continue
        calls = replies[in_chain].set_index(["question_id", "sample"])
        chains = calls.assign(cut=calls["finish"] == "length").groupby(level=[0, 1])
        answers = calls[(calls["trf"] == last) & (chains["trf"].transform("size") == len(steps))]
        totals = chains[_SUMMED].sum(min_count=len(steps)).reindex(answers.index)
        finish = answers["finish"].mask(chains["cut"].any().reindex(answers.index), "length")
        folded = answers.assign(finish=finish, **{name: totals[name] for name in _SUMMED})
        replies = pd.concat([replies[~in_chain], folded.reset_index()], ignore_index=True)
    return replies
