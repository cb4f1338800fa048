#!/usr/bin/env bash
# Trains and scores the translators of docs/benchmarks.md. Rerun it to resume after an interruption.
#
#   benchmarks/best.sh en-pt|pt-en CORPORA OUT
#
# The translator is OUT/final, and its scores are in OUT/scores. MINUTES sets the training
# budget, and PYTHON the interpreter that has t5lite.
set -euo pipefail

if [[ $# != 3 || ! $1 =~ ^(en-pt|pt-en)$ || ! -d $2/train || ! -d $2/dev || ! -d $2/test ]]; then
    echo "usage: $0 en-pt|pt-en CORPORA OUT, where CORPORA holds train/, dev/ and test/" >&2
    exit 2
fi
mkdir -p "$3/data" "$3/scores"
direction=$1 corpora=$2 out=$(cd "$3" && pwd)
train=$corpora/train data=$out/data

t5lite() { "${PYTHON:-python}" -m t5lite "$@"; }

# Each domain is prepared separately, so that it can have its own sampling weight.
prepare_domain() {
    [[ -d $data/$1 ]] || t5lite prepare --out "$data/$1" --data "${@:2}" \
        --protect "$corpora"/dev/*.tsv "$corpora"/test/*.tsv
}
prepare_domain prose "$train"/{wiki-frmt-dev-ptBR,wiki-mtgeneval,science-,health-}*
prepare_domain web "$train"/{web-paracrawl,web-mozilla-ptBR,stories-}*
prepare_domain european "$train"/*-ptPT* "$train"/dialogue-*
prepare_domain everyday "$train"/tatoeba-ptBR*
prepare_domain manuals "$train"/docs-{darktable,debian,freebsd,gnome}*
prepare_domain reference "$train"/{docs-{django,git,pypa,python},ui-}*
prepare_domain bible "$train"/bible-*
awk 'NR % 2 == 0' "$corpora/dev/flores.tsv" > "$data/valid.tsv"

t5lite train --resume --out "$out/final" --model small --direction "$direction" \
    --max-minutes "${MINUTES:-119}" --valid "$data/valid.tsv" \
    --data "$data"/{prose,web,everyday@0.6,european@0.5,manuals@0.4,bible@0.12,reference@0.08}

for name in flores tico19 tatoeba; do
    scores=$out/scores/$name
    if [[ ! -f $scores.json ]]; then
        rm -rf "$scores"
        t5lite evaluate --checkpoint "$out/final" --data "$corpora/test/$name.tsv" --json \
            --out "$scores" > "$scores.partial"
        mv "$scores.partial" "$scores.json"
    fi
    echo "$name $(< "$scores.json")"
done
