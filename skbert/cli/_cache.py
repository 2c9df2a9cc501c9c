"""skbert cache: show or empty what the other commands keep."""

import json
from argparse import Namespace
from pathlib import Path

import skbert
from skbert.cli._messages import Messages, printable
from skbert.cli._options import cache_of
from skbert.tables import remove_abandoned


def run(args: Namespace, messages: Messages) -> None:
    cache = cache_of(args)
    if args.action == "clear":
        skbert.clear_cache(cache)
    info = skbert.cache_info(cache)
    remove_abandoned(Path(info.location))
    if args.json:
        print(json.dumps(info._asdict(), indent=1))
        return
    bound = "no bound" if info.max_bytes is None else f"at most {info.max_bytes / 2**20:,.0f} MB"
    print(f"folder    {printable(info.location)}")
    print(f"size      {info.bytes / 2**20:,.0f} MB ({bound})")
    print(f"vectors   {info.entries:,}")
