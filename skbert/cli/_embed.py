"""skbert embed: a vector for each row of a file, streamed to a NumPy file."""

from argparse import Namespace

from numpy.lib.format import write_array_header_1_0

from skbert.cli._chunks import open_chunks
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, check_outputs, make_featurizer
from skbert.cli._words import refuse_conll
from skbert.tables import written_whole


def run(args: Namespace, messages: Messages) -> None:
    refuse_conll(args.file)
    check_outputs([args.output], [args.file])
    if not args.output.lower().endswith(".npy"):
        raise ValueError("The vectors are written in NumPy's format. End --output in .npy.")
    is_single = args.layer != "all" and len(args.layer) == 1
    layer = args.layer[0] if is_single else args.layer
    featurizer = make_featurizer(
        args, layer, cache=cache_of(args), verbose=False, pairs=args.text_pair is not None
    )
    with open_chunks(args, messages, "Encoding") as (first, chunks):
        featurizer.fit(first.texts)
        layer_axis = () if is_single else (len(featurizer.layers_),)
        width = len(featurizer.get_feature_names_out()) // len(featurizer.layers_)
        shape = (first.n_rows_in_file, *layer_axis, width)
        with written_whole(args.output) as file:
            write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for chunk in chunks:
                file.write(featurizer.transform(chunk.texts).astype("<f4").tobytes())
    messages.note(f"Wrote an array of shape {shape} to {args.output!r}.")
