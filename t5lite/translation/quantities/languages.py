"""The words of each language that CLDR lacks. A language with no entry uses CLDR's data alone.

Everything is in lowercase. Spellings are separated by "|", and a `*_pattern` is a regex.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

NO_MATCH = "(?!)"


@dataclass(frozen=True)
class Lexicon:
    cardinals: Mapping[float, str] = field(default_factory=dict)
    # Words that are often no number ("one", "second"). They can match one, but need no match.
    optional_numbers: Mapping[float, str] = field(default_factory=dict)
    magnitudes: Mapping[int, str] = field(default_factory=dict)
    magnitude_symbols: Mapping[int, str] = field(default_factory=dict)  # only after digits
    number_joiner_pattern: str = NO_MATCH  # two hundred *and* five
    half_pattern: str = NO_MATCH  # two *and a half*
    ordinal_suffix_pattern: str = NO_MATCH
    ordinal_suffix: str = "."  # for output; if empty, the source's is copied
    minus_pattern: str = NO_MATCH

    units: Mapping[str, str] = field(default_factory=dict)  # by the name in units.py
    unit_adjectives: Mapping[str, str] = field(default_factory=dict)  # "daily" mentions a day
    unit_preposition: str = ""  # 2 milhões *de* euros
    per_pattern: str = NO_MATCH
    square_pattern: str = NO_MATCH
    cubic_pattern: str = NO_MATCH
    age_prefix_pattern: str = NO_MATCH  # precedes a number of years that has no unit
    range_pattern: str = NO_MATCH
    list_pattern: str = NO_MATCH

    day_periods: Mapping[str, str] = field(default_factory=dict)  # patterns for am, pm and night
    named_hours: Mapping[int, str] = field(default_factory=dict)
    clock_suffix_pattern: str = NO_MATCH
    time_prefix_pattern: str = NO_MATCH  # precedes a time, and never a duration
    possible_time_prefix_pattern: str = NO_MATCH

    label_pattern: str = NO_MATCH  # precedes an identifier
    possible_label_pattern: str = NO_MATCH
    sign_patterns: Mapping[str, str] = field(default_factory=dict)
    negation_pattern: str = NO_MATCH
    implicit_negation_pattern: str = NO_MATCH  # can translate a negation, but needs none itself


def _number_words(words: str, start: int, step: int = 1) -> dict[float, str]:
    return {start + index * step: word for index, word in enumerate(words.split())}


def _merge_words(*tables: Mapping[float, str]) -> dict[float, str]:
    numbers = {number for table in tables for number in table}
    return {key: "|".join(table[key] for table in tables if key in table) for key in numbers}


def _inflect_ordinals(stems: str, start: int, step: int = 1) -> dict[float, str]:
    return {
        number: "|".join(stem + ending for ending in ("o", "a", "os", "as"))
        for number, stem in _number_words(stems, start, step).items()
    }


_ENGLISH = Lexicon(
    cardinals=_merge_words(
        _number_words("two three four five six seven eight nine ten eleven twelve thirteen", 2),
        _number_words("fourteen fifteen sixteen seventeen eighteen nineteen", 14),
        _number_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10),
    ),
    optional_numbers=_merge_words(
        {0.5: "half"},
        _number_words("zero one|once|single twice|both|double|couple|pair|dual triple|thrice", 0),
        _number_words("first second third fourth fifth sixth seventh eighth ninth tenth", 1),
        _number_words("eleventh twelfth thirteenth fourteenth fifteenth sixteenth", 11),
        _number_words("seventeenth eighteenth nineteenth twentieth", 17),
        _number_words("twenties thirties|thirtieth forties fifties sixties seventies", 20, 10),
        _number_words("eighties nineties", 80, 10),
    ),
    magnitudes={
        12: "dozen",
        100: "hundred",
        10**6: "millions|mil",
        10**9: "billions",
        10**12: "trillions",
    },
    magnitude_symbols={10**3: "k", 10**6: "m|mn", 10**9: "b|bn", 10**12: "tn"},
    number_joiner_pattern="and|a",
    half_pattern="and a half",
    ordinal_suffix_pattern="st|nd|rd|th",
    ordinal_suffix="",
    minus_pattern="minus|negative",
    units={
        "meter": "metre|metres",
        "kilometer": "kilometre|kilometres",
        "centimeter": "centimetre|centimetres",
        "millimeter": "millimetre|millimetres",
        "micrometer": "micrometre|micrometres|micron|microns",
        "nanometer": "nanometre|nanometres",
        "liter": "litre|litres",
        "milliliter": "millilitre|millilitres",
        "microliter": "microliter|microliters|microlitre|microlitres",
        "kilogram": "kilo|kilos",
        "nanogram": "nanogram|nanograms",
        "tonne": "ton|tons|tonne|tonnes",
        "second": "sec|secs",
        "hour": "hr|hrs",
        "year": "yr|yrs|year-old|year-olds|years old|year old",
        "celsius": "celsius|degrees c|° c|degrees centigrade|degree|degrees|°|º",
        "fahrenheit": "fahrenheit|degrees f|° f|degree|degrees|°|º",
        "percent": "per cent|pct",
        "millimole": "millimole|millimoles",
        "international-unit": "unit|units|international units",
        "kilocalorie": "calorie|calories",
        "USD": "dollar|dollars|u.s. dollars|american dollars",
        "BRL": "reais|reals",
        "GBP": "pound|pounds",
        "JPY": "yen",
    },
    unit_adjectives={
        "hour": "hourly",
        "day": "daily",
        "week": "weekly",
        "month": "monthly",
        "year": "yearly|annual|annually|annum|birthday|of age|and older|or older|anniversary"
        "|age group|age groups|age range",
        "percent": "percentage",
    },
    per_pattern="per|an?|each|every",
    square_pattern=r"square|sq\.?",
    cubic_pattern="cubic",
    age_prefix_pattern=r"(?:am|is|are|was|were|be|\w+'(?:m|s|re)|turn\w*|at"
    r"|age[sd]?(?: [\w-]+){0,3}|(?:old|young)er than"
    r"|(?:people|those|anyone|child\w*|adults?|patients|men|women|persons) (?:over|under))"
    r"(?: (?:only|just|about|almost|nearly|already|now|not))?"
    r"|under(?=-)|in (?:my|your|his|her|their)",
    range_pattern="to|through|by",
    list_pattern="and|or|vs\\.?|versus",
    day_periods={
        "am": r"am|(?:in the |this )?morning",
        "pm": r"(?:in the |this )?(?:afternoon|evening)",
        "night": "tonight|(?:at |last )?night",
    },
    named_hours={0: "midnight", 12: "noon|midday"},
    clock_suffix_pattern="o'clock",
    possible_time_prefix_pattern="at|by|until|till|from|to|between|and|before|after|past|around"
    "|about|since|it's|is|already|almost",
    label_pattern=r"(?:version|section|subsection|chapter|table|figure|fig|clause|article|part"
    r"|paragraph|appendix|annex|equation|law|no)s?\.?|(?:up|down)grad(?:e|ing) (?:to|from)",
    possible_label_pattern=r"(?:item|step|rule|release|build|page|exercise|example)s?"
    r"|(?:upgrad|downgrad|updat|migrat|switch|mov|port|revert)\w* (?:\w+ ){0,2}(?:to|from)"
    r"|(?:new|added|changed|removed|deprecated|fixed|introduced|available) (?:in|since)"
    r"|(?:install|support|runn)\w*",
    sign_patterns={
        "<": "less|fewer|under|below|lower|younger|smaller",
        ">": "more|over|above|greater|higher|older|larger",
        "≤": "less|fewer|under|below|younger|most|up to",
        "≥": "more|over|above|greater|older|least",
        "+": "plus|more|over|older|positive",
        "=": "equals?",
        "#": "number|no",
    },
    negation_pattern=r"not|no|never|none|nothing|nobody|nowhere|neither|nor|cannot|without"
    r"|\w+n['’]t",
    implicit_negation_pattern=r"(?:un(?!der|i[tvoqf]|til)|non|lack|fail|avoid|dis[al])[\w-]*"
    r"|\w+less|impossible|hardly|(?:ir|il|in)(?:r|l|c|a|e|s|v)\w{5,}",
)

_PORTUGUESE = Lexicon(
    cardinals=_merge_words(
        _number_words("dois|duas três quatro cinco seis sete oito nove dez onze doze treze", 2),
        _number_words("catorze|quatorze quinze dezesseis|dezasseis dezessete|dezassete", 14),
        _number_words("dezoito dezenove|dezanove", 18),
        _number_words("vinte trinta quarenta cinquenta sessenta setenta oitenta noventa", 20, 10),
        _number_words("cem duzentos|duzentas trezentos|trezentas", 100, 100),
        _number_words("quatrocentos|quatrocentas quinhentos|quinhentas", 400, 100),
        _number_words("seiscentos|seiscentas setecentos|setecentas", 600, 100),
        _number_words("oitocentos|oitocentas novecentos|novecentas", 800, 100),
    ),
    optional_numbers=_merge_words(
        {0.5: "meio|meia|metade", 100: "cento"},
        _number_words("zero um|uma|único|única ambos|ambas|dobro|duplo|dupla|par|casal triplo", 0),
        _inflect_ordinals("primeir segund terceir quart quint sext sétim oitav non", 1),
        _inflect_ordinals("décim vigésim trigésim", 10, 10),
    ),
    magnitudes={
        12: "dúzia|dúzias",
        10**12: "bilião|biliões",  # European Portuguese uses the long scale
    },
    magnitude_symbols={10**3: "k", 10**6: "m|mi", 10**9: "b|bi", 10**12: "tri"},
    number_joiner_pattern="e",
    half_pattern="e mei[oa]",
    ordinal_suffix_pattern=r"\.?[ºª°]s?|[oa]",
    ordinal_suffix="º",
    minus_pattern="menos",
    units={
        "kilometer": "quilómetro|quilómetros|kilômetros",
        "micrometer": "micrómetro|micrómetros|mícron|mícrons|micra",
        "nanometer": "nanómetro|nanómetros",
        "microliter": "microlitro|microlitros",
        "kilogram": "quilo|quilos",
        "nanogram": "nanograma|nanogramas",
        "tonne": "tonelada|toneladas",
        "second": "seg",
        "hour": "hs|hrs",
        "year": "anos de idade",
        "celsius": "celsius|graus centígrados|° c|º c|grau|graus|°|º",
        "fahrenheit": "fahrenheit|° f|º f|grau|graus|°|º",
        "percent": "porcento",
        "millimole": "milimol|milimoles",
        "international-unit": "unidade|unidades|unidades internacionais|ui",
        "kilocalorie": "caloria|calorias",
        "USD": "dólar|dólares",
        "BRL": "reais",
        "GBP": "libra|libras",
        "JPY": "iene|ienes",
    },
    unit_adjectives={
        "hour": "horário|horária|horários|horárias",
        "day": "diário|diária|diários|diárias|diariamente",
        "week": "semanal|semanais|semanalmente",
        "month": "mensal|mensais|mensalmente",
        "year": "anual|anuais|anualmente|de idade",
        "percent": "percentual|percentuais|porcentagem|percentagem",
    },
    unit_preposition="de",
    per_pattern="por|ao|a cada",
    square_pattern="quadrad[oa]s?",
    cubic_pattern="cúbic[oa]s?",
    age_prefix_pattern="aos|idades? (?:de|entre)",
    range_pattern="a|à|às|ao|até|para|por",
    list_pattern="e|e as|ou|vs\\.?|versus",
    day_periods={
        "am": "am|(?:d[ae]|pela|[dn]?esta) (?:manhã|madrugada)",
        "pm": "(?:d[ae]|à|pela|[dn]?esta) tarde",
        "night": "(?:d[ae]|à|pela|[dn]?esta) noite",
    },
    named_hours={0: "meia-noite|meia noite", 12: "meio-dia|meio dia"},
    clock_suffix_pattern="horas?|hr?s",
    time_prefix_pattern="às?|pelas|volta das",
    possible_time_prefix_pattern="as|das?|até|são|eram|é|entre|e",
    label_pattern=r"vers(?:ão|ões)|(?:sub)?se[cç]?ç(?:ão|ões)|n\.?[º°]"
    r"|(?:capítulo|tabela|quadro|figura|fig|cláusula|artigo|art|anexo|lei|decreto|portaria)s?\.?",
    possible_label_pattern="cpf|cnpj|rg|cep|processo|protocolo",
    sign_patterns={
        "<": "menos|menor(?:es)?|abaixo|inferior(?:es)?",
        ">": "mais|maior(?:es)?|acima|superior(?:es)?",
        "≤": "menos|menor(?:es)?|abaixo|inferior(?:es)?|até|máximo",
        "≥": "mais|maior(?:es)?|acima|superior(?:es)?|pelo menos|mínimo|partir",
        "+": "mais|positiv[oa]s?",
        "=": "igua(?:l|is)",
        "#": "número|n\\.?[º°]?",
    },
    negation_pattern="não|nunca|jamais|nem|nenhuma?|nada|ninguém|sem|tampouco",
    implicit_negation_pattern=r"(?:i[mn](?!ter|for|cl)|ir|il|des(?!de|t|s)|falt|evit|proib)\w{4,}",
)

LEXICONS = {"en": _ENGLISH, "pt": _PORTUGUESE}
