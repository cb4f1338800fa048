"""The `t5lite inspect` page, rendered in Chromium, and its command."""

import shutil

import pytest
import torch
from playwright.sync_api import sync_playwright

from t5lite import T5, Probe, Tokenizer, UserError
from t5lite.analysis.inspection import render_page
from t5lite.analysis.page_data import MAX_PIECES, collect_page_data
from t5lite.cli import main
from t5lite.tokenizer.vocabulary import extend_vocabulary

GERMAN_PREFIX = "translate English to German: "
SENTENCE = "Yesterday my sister bought a red bicycle."
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def small_probe():
    return Probe.from_pretrained("small", prefix=GERMAN_PREFIX)


@pytest.fixture(scope="module")
def small_data(small_probe):
    return collect_page_data(small_probe, "small", SENTENCE)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a page, and asserts that it logs no error and requests no other resource."""
    page, path, errors = browser.new_page(), tmp_path / "page.html", []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))

    def load_page(data):
        path.write_text(render_page(data), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield load_page
    page.close()
    assert errors == []


def create_extended_probe(directory, method):
    model = T5.from_pretrained(directory)
    tokenizer, init_weights = extend_vocabulary(
        Tokenizer.from_pretrained(directory), method, [], {}, 0
    )
    model.grow(len(tokenizer), init_weights)
    model.embedding.weight.data.normal_(generator=torch.Generator().manual_seed(0))
    return Probe(model, tokenizer, max_length=5)


def test_hovering_over_word_highlights_its_translation(open_page, small_data):
    page = open_page(small_data)
    assert "Fahrrad" in page.text_content("#target")
    get_highlighted_pieces = """chips => chips.filter(chip => chip.style.color == "white")
                              .map(chip => chip.textContent)"""
    page.locator("#queries .piece", has_text="Fahrrad").hover()
    assert page.eval_on_selector_all("#keys .piece", get_highlighted_pieces) == ["▁bicycle"]
    page.locator("#keys .piece", has_text="sister").hover()
    assert "▁Schwe" in page.eval_on_selector_all("#queries .piece", get_highlighted_pieces)


@pytest.mark.parametrize(
    ("tab", "name"),
    [
        ("Cross", "decoder.2.cross_attention.weights"),
        ("Encoder", "encoder.2.self_attention.weights"),
        ("Decoder", "decoder.2.self_attention.weights"),
    ],
)
def test_matrix_shows_selected_head_weights(open_page, small_probe, small_data, tab, name):
    page, weights = open_page(small_data), small_probe.trace(SENTENCE, record=name)[name]
    page.get_by_role("button", name=tab, exact=True).click()
    assert page.locator("#overview canvas").count() == 6 * (8 + 1)
    for title, expected in (("head 5", weights[5]), ("mean of the heads", weights.mean(0))):
        page.get_by_title(f"Layer 2, {title}").click()
        alphas = page.eval_on_selector(
            "#matrix canvas",
            "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]",
        )[3::4]
        actual = (torch.tensor(alphas).view_as(expected) / 255) ** 2
        assert (actual - expected).abs().max() < 0.008


def test_displayed_values_match_model(open_page, small_probe, small_data):
    page, trace = open_page(small_data), small_probe.trace(SENTENCE)
    percentages = [
        int(text.strip("<%")) for text in page.locator(".prediction small").all_text_contents()
    ]
    assert (torch.tensor(percentages) - 100 * trace.log_probs.exp()).abs().max() < 0.51
    last_layer = page.locator("#lens-table tr", has_text="layer 5").locator("td")
    assert last_layer.all_text_contents() == trace.target_pieces
    peak = max(trace[name].abs().max() for name in small_probe.names("*.residual"))
    assert f"{peak:,.0f}" in page.text_content("#overflow")
    # The decoder's buckets count backwards from offset 0, so its last column is bucket 0.
    page.locator("#biases tr", has_text="head 3").last.locator("td").last.hover()
    bias = small_probe.model.decoder.position.weight[0, 3].item()
    assert page.text_content("#tooltip") == f"Head 3, offset 0: {bias:.2f}"


def test_page_reproduces_paper_table_2(open_page, tiny_model):
    page = open_page(
        collect_page_data(
            create_extended_probe(tiny_model, "paper"),
            "paper",
            "eu não como",
            "indignação completa",
        )
    )
    assert page.locator("#tokenizations .added").all_text_contents() == ["não", "ã"]
    assert page.locator("#tokenizations .unknown").count() == 2
    notes = page.locator("#tokenizations .note").all_text_contents()
    assert notes[:3] == [
        "decodes to: eu n ⁇ o como",
        "before Word Regrouping: indignaç ã o completa",
        "decodes to: indignação completa",
    ]


def test_added_piece_lists_nearest_neighbors(open_page, tiny_model):
    probe = create_extended_probe(tiny_model, "chars")
    page = open_page(collect_page_data(probe, "chars", "No.", "Não."))
    assert page.locator("#nearest th").all_text_contents() == ["ã"]
    page.fill("#search", "õ")
    pieces = [probe.tokenizer.piece(id) for id in range(len(probe.tokenizer))]
    embeddings = probe.model.embedding.weight[: len(pieces)]
    order = torch.cosine_similarity(embeddings, embeddings[pieces.index("õ")]).argsort(
        descending=True
    )
    expected = [pieces[id] for id in order[1:20] if "extra_id" not in pieces[id]][:8]
    assert page.locator("#nearest td .piece").all_text_contents() == expected


def test_user_text_is_escaped(open_page, tiny_model):
    text = '</script><!--<script><img src=x onerror="alert(1)"> $data ${x} \\u003c &lt; \u2028😀'
    probe = create_extended_probe(tiny_model, "chars")
    probe.prefix = "<b>"
    page = open_page(collect_page_data(probe, text, text, text))
    assert page.text_content("#source") == page.text_content("#target") == text
    assert page.locator("img, main b").count() == 0


def test_unterminated_translation_is_marked_truncated(open_page, tiny_model):
    page = open_page(
        collect_page_data(create_extended_probe(tiny_model, "chars"), "tiny", "Hello.")
    )
    assert "truncated at 5 pieces" in page.text_content("#notice")


def test_nonfinite_weights_raise_user_error(tiny_model):
    probe = Probe.from_pretrained(tiny_model, prefix="")
    probe.model.encoder.norm.weight.data[0] = torch.nan
    for target in ("Olá.", None):
        with pytest.raises(UserError, match="corrupt"):
            collect_page_data(probe, "tiny", "Hello.", target)


def test_command_writes_page_and_prints_translation(t5lite, tmp_path):
    out = tmp_path / "new" / "page.html"
    flags = "--checkpoint", "small", "--prefix", GERMAN_PREFIX, "--out", out
    result = t5lite("inspect", "The house is old.", *flags)
    assert result.stdout == "Das Haus ist alt.\n", result.stderr
    assert '"Das Haus ist alt."' in out.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["word " * MAX_PIECES], f"maximum is {MAX_PIECES}"),
        (["Hello.", "--target", "word " * MAX_PIECES], f"maximum is {MAX_PIECES}"),
        ([" "], "empty"),
        (["caf\udce9"], "UTF-8"),
        (["Hello.", "--out", "corpus.tsv"], ".html"),
    ],
)
def test_command_rejects_invalid_arguments(tiny_model, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(["inspect", *arguments, "--checkpoint", str(tiny_model), "--prefix", "x"])
    assert list(tmp_path.iterdir()) == []
