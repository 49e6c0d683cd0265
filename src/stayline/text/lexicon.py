"""The small words that show where a speaker is in a sentence, for each language that ships."""

from dataclasses import dataclass


def _set(words: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in words.split())


@dataclass(frozen=True, slots=True)
class Lexicon:
    """An entry may be several words."""

    hesitations: frozenset[str] = frozenset()
    listening: frozenset[str] = frozenset()
    """What a listener says to have the other go on."""
    answers: frozenset[str] = frozenset()
    """Whole turns in a word or two."""
    interjections: frozenset[str] = frozenset()
    """What else is said alone to stop the other."""
    openers: frozenset[str] = frozenset()
    """No sentence ends with one."""
    closers: frozenset[str] = frozenset()
    """A sentence often ends with one, whatever its last word suggests: "log in"."""
    strandable: frozenset[str] = frozenset()
    """A sentence ends with one only if a question word came before: "what is it for"."""
    auxiliaries: frozenset[str] = frozenset()
    """Likewise, or in a short answer: "yes, it is"."""
    transitives: frozenset[str] = frozenset()
    """More often than not, something follows."""
    recipients: frozenset[str] = frozenset()
    """After a transitive, the thing itself is still to come: "could you send me"."""
    question_words: frozenset[str] = frozenset()
    question_pronouns: frozenset[str] = frozenset()
    """The question words that can stand for a preposition's object."""
    numbers: frozenset[str] = frozenset()


ENGLISH = Lexicon(
    hesitations=_set("um uh er erm ah eh ahem like i_mean you_know let_me_see let_me_think"),
    listening=_set("""
        yeah yea yes yep yup ya yah okay ok k kay right sure oh aha ha alright all_right i_see
        got_it cool great good nice fine wow true exactly of_course makes_sense gotcha yay really
        that's_right you're_right
    """),
    answers=_set("""
        yes yeah yea yep yup no nope nah okay ok sure correct right wrong maybe stop wait please
        hello hi thanks bye goodbye
    """),
    interjections=_set("""
        sorry pardon excuse hold hang hey now know enough cancel help again repeat actually agent
        operator human person
    """),
    openers=_set("""
        a an the my your our their its and or but because if although unless whether than whose
        i i'm i'd i'll i've we're we'd we'll we've it's that's there's he's she's they're you're
        name's number's very every such plus mr mrs dr
    """),
    closers=_set("""
        log_in log_on logged_in logging_in sign_in signed_in signing_in check_in checked_in
        checking_in get_in come_in turn_on it_on in_may as_before think_so hope_so i_don't_know
        rather_not no_need
    """),
    strandable=_set("""
        to of for with at from in on by about as into onto between under until till since before
        after during without towards through per via near
    """),
    auxiliaries=_set("""
        is are was were am be been being has have had do does did will would can could should shall
        may might must isn't wasn't hasn't haven't didn't doesn't don't can't couldn't won't
    """),
    transitives=_set("""
        want need get got make take give tell find send book change cancel check buy ordered called
        named said says think know wondering looking trying going like just also really actually
        so then when where which who what how why while some any another his her we they he she
        not only still maybe well keep keeps
    """),
    recipients=_set("me us"),
    question_words=_set("what what's where where's who who's which when why how"),
    question_pronouns=_set("what what's who who's which"),
    numbers=_set("""
        zero oh one two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
        ninety hundred thousand double triple dash dot
    """),
)
SPANISH = Lexicon(
    hesitations=_set("eh em este pues o_sea a_ver bueno_pues ejem"),
    listening=_set("""
        sí si ya vale claro ajá aja ah oh bien bueno okay ok de_acuerdo entiendo perfecto exacto
        correcto muy_bien dale
    """),
    answers=_set("sí si no vale claro correcto bueno espera para basta hola gracias adiós"),
    interjections=_set("""
        perdón perdone disculpe espere pare oiga oye momento alto ayuda repita agente operador
        operadora persona nada nunca
    """),
    openers=_set("""
        el la los las un una unos unas mi mis tu tus su sus nuestro nuestra y e o u pero porque
        aunque que ni sino muy cada me te se le les lo a al de del en con por para sin sobre desde
        hasta entre hacia según cuando donde como señor señora
    """),
    auxiliaries=_set("es son era fue soy estoy está están he ha han hemos hay sería será"),
    transitives=_set("""
        quiero quería quisiera necesito tengo gustaría puedo puede podría llamo busco saber hacer
        cambiar reservar cancelar entonces también
    """),
    question_words=_set("qué cuál quién dónde cuándo cómo cuánto"),
    numbers=_set("""
        cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince
        dieciséis diecisiete dieciocho diecinueve veinte treinta cuarenta cincuenta sesenta setenta
        ochenta noventa cien ciento mil guion punto
    """),
)


def lexicon(language: str) -> Lexicon:
    """Other languages are judged by punctuation, digits and hums alone."""
    return {"en": ENGLISH, "es": SPANISH}.get(language[:2].lower(), Lexicon())
