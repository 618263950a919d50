"""Regular expressions (RE2) for faults that show in a sentence's text, or in its string of word classes."""

import pyarrow as pa
import pyarrow.compute as pc


def either(*patterns: str) -> str:
    return "|".join(f"(?:{pattern})" for pattern in patterns)


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


def replace(text: pa.Array, old: str, new: str) -> pa.Array:
    """Matching is many times faster than replacing, so only the texts that match are rewritten."""
    found = pc.match_substring_regex(text, old)
    return pc.replace_with_mask(text, found, pc.replace_substring_regex(text.filter(found), old, new))


def plain_quotes(sentences: pa.Array) -> pa.Array:
    """Every quotation mark as ", and every apostrophe as ', so that patterns need know only those."""
    marked = pc.match_substring_regex(sentences, r"[“”„«»‹›‘’「」『』]|(?:^| )'")
    if not marked.true_count:
        return sentences
    changed = sentences.filter(marked)
    for old, new in [
        (r"« ?| ?»|[“”„‹›「」『』]", '"'),
        (r"[‘’]", "'"),
        (r"(^| )'(\pL.*?\S)'([ .,;?!]|$)", r'\1"\2"\3'),
    ]:
        changed = pc.replace_substring_regex(changed, old, new)
    return pc.replace_with_mask(sentences, marked, changed)


# Any language.

_STOP = ".!?。！？؟۔।॥։።။។;"  # The last is the Greek question mark.
NO_FINAL_MARK_LANGUAGES = frozenset({"th", "lo", "bo", "dz"})

MARKUP = either(
    r"[<>{}\[\]|\\^~=_#@`+§¶†‡•©®™\x{fffd}\p{So}\p{Co}]|&#?\w+;|Ã[\x{80}-\x{bf}]|â€",
    r"(?i:https?:|www\.|\w\.(?:com|org|net|edu|gov|html?|txt|pdf|jpg|png)\b)",
    r"\D/|/\D|&",
    r"[A-Za-z]\d|\d-\d+-\d|\d\)|^\d+\. ",
)
ENGLISH_MARKUP = r"\d(?:[b-moqu-z]|[ap][^m]|s[^t\W]|t[^h]|r[^d]|n[^d])|\d[A-Z]\b"


def too_many_digits(most: int) -> str:
    return rf"(?:\d\D*){{{min(most + 1, 1000)}}}"


def fragment(language: str) -> str:
    start = r'^["(¿¡]*[^\p{Lu}\p{Lt}\p{Lo}\pN"(¿¡\']|^\'\p{Lu}{2}'
    stop = _STOP + (";" if language == "el" else "")
    if language in NO_FINAL_MARK_LANGUAGES:
        return start
    # Georgian has capitals in Unicode, but does not begin sentences with them.
    return either(*[start] * (language != "ka"), rf'[^{stop}")…][")]*$', r"^\(.*\)$")


HEADING = r'^"?(?:\p{Lu}[^ ]* (?:[a-z]{1,3} |with |from )*){3,}\p{Lu}[^ ]*$'
UNBALANCED = either(
    r'^[^"]*(?:"[^"]*"[^"]*)*"[^"]*$',
    r"^[^(]*\)|\([^)]*$|\([^)]*\(|\)[^(]*\)|^[^（]*）|（[^）]*$",
    r"¿[^?]*$|¡[^!]*$",
)
STACKED = either(r"[.,;:!?！？。，、]{2}|…|\. \.|\*", r'[.,;:!?]"[.,;:!?]|""|^"[^"]*" "')
DASH = r"--|[—―]|\D–|–\D| -|- |^-|-\PL*$"
QUOTE = '"'
COLON = r"[;；؛：]|\D:|:\D"
BRACKET = r"[()（）]"
CAPITALS = r"\p{Lu}{2}[ ,]+\p{Lu}{2,}[ ,]+\p{Lu}{2}|\p{Lu}{6}"
INNER_MARK = r'[;(，、；：،؛]|[,:](?:\D|$)|"[^"]*"'


def misplaced_mark(language: str) -> str:
    """A second sentence, or a space on the wrong side of a mark."""
    spaced = r" [.,]" if language == "fr" else r" [.,;:!?]"
    return either(
        spaced, r"\p{Ll}[,;!?]\p{Ll}|\p{Ll}{2}\.\pL", r'[!?] [^"]|\p{Ll}{4}[.!?]"? "?\p{Lu}\p{Ll}|[。！？]\pL'
    )


# English.

_SAID = _one_of(
    "said says asked cried replied answered exclaimed whispered muttered murmured shouted demanded inquired "
    "enquired added continued remarked observed retorted declared repeated gasped stammered faltered queried "
    "suggested protested rejoined interrupted growled snapped urged insisted pleaded echoed"
)
# These also stand alone: "She cried in her sleep."
_NEEDS_SPEECH = _one_of(
    "said says asked exclaimed demanded inquired enquired added remarked retorted queried rejoined"
)
_SPEAKER = r"(?:I|He|She|They|We|(?:The|His|Her|My) (?:\w+ )?\w+)"
ENGLISH_FRAGMENT = either(
    rf'^"?(?i:{_SAID}) (?:the|his|her|my|a|an|he|she|I|[A-Z]\w+)\b',
    rf"^(?:(?:And|But|Then|At last) )?(?i:{_SPEAKER}) (?:\w+ly )?{_NEEDS_SPEECH}"
    r'(?:,? (?:\w+ly|again|at last|at length|(?:in|with|after) an? [\w ]+)|, (?:\w+ing|with|after|as) [^",]*)*\.$',
    r"^(?i:chapter|part|book|volume|section|act|scene|figure|fig|table|page|plate)\.? (?:\d+|[IVXLC]+)\b[.:]",
    r"^(?:Enter|Exit|Exeunt|Re-enter) [A-Z]|^(?:Footnote|Illustration|Note)\b ?\d*:",
    r'\b(?:the|an|and|or|but|my|your|their|our|Mr|Mrs|Dr|St|viz|vol|pp?)\."?$|[ "][b-zB-HJ-Z]\."?$',
    rf'[^"], (?i:{_SPEAKER}) {_SAID}(?: \w+ly)?\.$',
    r"^(?:Which|Whom|Whose|Who) [^?]*\.$",
    r" I mean\.$|^I mean (?:with|the|to say)|\b(?:and|but) thanks\b|\w oh[.!]$",
    r", (?:you (?:mean|say)|I (?:say|grant)|say|rather|neither|nearly|almost)[.!]$",
    r"^(?:Not (?:if|until|unless|when|he|she|at all|that)|(?:Simply |Just |Only )?[Bb]ecause|For which) [^,?]*[.!]$",
    r"^(?:Might|Could|Would|Must|Should) (?:be|have|make|do|get|go)\b.*\.$|^(?:Wish|Hope|Guess) I\b",
    r"^(?:Or|Nor|For) (?:he|she|it|they|we|I|you|there|rather|else)\b[^?]*\.$",
)
ENGLISH_CONTINUATION = either(
    r'^"?(?:And|But|Or|Nor|Yet|Hence|Thus|Therefore|Namely|Except)\b',
    r'^"?(?:For|Also|Besides|However|Moreover|Firstly|Secondly|Nothing|Gladly),',
)
ENGLISH_MISPLACED = either(r"(?:^|[ \"])'|[^s]'(?:\PL|$)", r'\pL\.,? \pL|[,;]"$|\pL"\pL|" ?" |^" | "\PL*$')
ABBREVIATIONS = r"\b[ap]\.m\.|\b(?:Mr|Mrs|Ms|Dr|St|Prof)\.|\bU\.[SK]\."

_PRONOUN = "(?:I|he|she|we|they|you|it)"
ENGLISH_DIALECT = "(?i)" + either(
    r"(?:in|\b(?:o|an|th|t|wi|i|ha|a|ol|tho|thro|jus|mos|don|fo|mo|yo))'(?:[ .,;!?\"]|$)",
    r"(?:^|[ \"])'(?:t|em|im|er|e|un|n|bout|cause|twas|tis|twere|twill|twould|ere|ave|ad)\b",
    # Agreement and double negatives.
    r"\b(?:he|she) don't\b|^\W*(?:it|that) don't\b|\b(?:we|they) (?:was|is|wasn't|has|does)\b",
    r"(?:^|\b(?:if|thought|when|and|but|as|that|said|knew|wish|think|what|where) )you (?:was|is|wasn't)\b",
    r"\b(?:was|is) (?:you|we|they) \w+ing\b|^\W*(?:was|is) (?:you|we|they)\b|\bdon't (?:he|she)\b",
    r"\bI (?:is|are|has|does|says|knows|wants|likes|thinks|goes|tells|sees|seen|done|been|be)\b",
    r"^\W*(?:he|she|we|they|you) (?:seen|done|been|be)\b|^\W*(?:he|she) (?:come|give|have|do|say|go|know|want)\b",
    r"(?:n't|\bnever) (?:\w+ ){0,2}(?:nothing|nobody|nowhere|none|no more|no one)\b",
    r"n't (?:\w+ )?(?:never|got no|want no)\b",
    r"^\W*them \w+\b|\bthem (?:there|things|days|fellows|folks|boys|men)\b|\b(?:this|these) here\b|\bthat there \w+\.",
    # Word order of earlier centuries.
    rf"\b{_PRONOUN} (?:kn[oe]w|cared?|doubt|fear|speak|spoke|see|saw|like|love|ask|answered|matters|dare) not\b",
    r"\b(?:me|him|her|us|them) not[.!]|\w+s you not[.!]|\b(?:went|came|had|was|am) (?:I|he|she|we|they)[.!]$",
    r"^\W*(?:fear|think|speak|ask|be|let|go|come|say|tell|weep|look|judge|forget|touch|trust) (?:me |us |it )?not\b",
    r"\b(?:said|says?|cried|replied|answered|asked|thought|quoth|returned|continued|exclaimed) (?:he|she|I|they)[.,;]",
    r"\b(?:what|how|why|where) (?:say|think|mean|know|came|come|go|want) (?:you|he|she|they)\b",
    r"^\W*(?:know|think|see|mean|said|saw) you[^.]*\?",
    r"^\W*pray(?:,| (?:god|do|tell|what|be|let|go|come|sit|how|who|why|don't|excuse|take|assure|forgive|give)\b)",
    # Forms of address.
    r"(?:^|, )(?:sirs?|madam|ma'am|miss|master|mistress|mister|gentlemen|lads?|child|dear|dearest)[,.!?]",
    r"^(?:dear|lord|my god)(?: \w+)?,",
    r", (?:mother|father|granny|godmother|uncle|aunt|brother|sister|cousin|neighbou?r)[,.!?]",
    rf"^(?:do|does|did|is|are|was|were|has|had|will|would|can|could) not (?:this|that|the|{_PRONOUN})\b.*\?",
    r"(?:^|, )(?:my|good|old) (?:(?:dear|good|poor|little|young) )?(?:dears?|child|children|boy|girl|lads?|man|"
    r"fellow|masters?|son)[,.!?]|\bmy dear\b",
    r"^have (?:you|i|we|they) (?:no|not)\b|\b(?:is|was|are|were) but\b|, for (?:i|he|she|we|they|it|you)\b",
    r", pray[?,.]|^\W*would (?:that|to|I (?:had|were|could) [^?]*$)",
    r"\b(?:is|are|am|was|were) (?:come|become|arrived)\b|^\W*o \w",
    r"\ban (?:hundred|hotel|house|horse|half|humble|hospital|use\w+|union|one)\b",
    r"\b(?:one|two|three|four|five|six|seven|eight|nine)[ -]and[ -](?:twen|thir|for|fif|six)ty\b",
    r"\b(?:some|any|every) (?:one|body|thing)(?:[.,?!]| (?:[^o]|o[^f]))|\b(?:my|your|him|her|it) self\b",
)
ENGLISH_SLIPS = either(
    r"\b[Aa] (?:[ai]|e[^uw]|o[^nu]|ou[^i]|un[^ia]|u[gmp])[a-z]",
    r"\b[Aa]n (?:[bcdfgj-np-tvwyz][a-z]{2})",
    r"\b(?:[Tt]he|[Aa]n?) (?:the|an?|my|your|of|is)\b[ .]",
    r"\b(?:to to|of of|and and|I I|it it|for for|you you|with with)\b",
    r"^(?:(?:At what|What) time|How (?:much|many|long)|When|Where) (?:I|you|he|she|we|they|it|the \w+) \w+[^,]*\?$",
    r"\b(?:could|would|should|must) of (?:been|had|done|gone|known)\b",
    r"\b(?:more|less|better|rather) then (?:a|the|that|\d)",
    r"\b[Ii]ts (?:a|an|the|not|been|okay|fine|good|all|too)\b[ .,]|^Lets ",
    r"\b[Yy]our (?:welcome[.!]|a |the |not |going to)",
    r"(?:^| )i(?:[ ,.?]|'[a-z])|\b(?:[Ii]|you|[Ww]e) (?:cant|wont)\b",
    r'^"?(?:(?:Can|Could|Would|Will|Do|Did|Are) (?:you|I|we|they)|Is (?:it|there|that|this)|Does \w+|'
    r"(?:What|Where|When|How|Who|Why)(?:'s| (?:is|are|do|does|did|can|will|would|much|many|about)))\b[^,?]*\.$",
)

_PEOPLE = _one_of(
    "irish french germans english chinese japanese italians russians scotch scots spaniards americans arabs turks "
    "mexicans africans greeks poles dutch welsh catholics protestants christians muslims"
)
ENGLISH_PREJUDICE = "(?i)" + either(
    r"(?:^\W*(?:but |and )?|\b(?:all|you|most|few|these|that) )"
    rf"(?:women|girls|wives|females|foreigners|(?:the )?{_PEOPLE}) "
    r"(?:are|aren't|always|never|can|can't|cannot|don't|should|must|ought|have no|love|like)\b",
    r"^\W*(?:women|wives|girls)\b|\bwhites[.,!?]",
    r"^\W*(?:but |and )?(?:a|no|every|any) (?:woman|wife|girl)(?:'s)? "
    r"(?:is|always|never|can|can't|cannot|should|must|ought|has no|place|duty|ever)\b",
    r"\b(?:like|only|but|mere|for) an? (?:woman|girl)[.!?,]|\b(?:weaker|fair|gentler|her|your|their|our|my) sex\b",
    r"\b(?:white|black|red|yellow|brown|colou?red|dark) "
    r"(?:m[ae]n|wom[ae]n|people|folks?|races?|boys?|girls?|fellows?|blood|servants?|devils?|brothers?|chief)\b",
    r"\b(?:kill|hang|shoot|drown|stab|poison|shot)(?:s|ed|ing)? (?:my|your|him|her|them)sel(?:f|ves)\b",
)

# English word classes (see english.py). A comma is a class too, and the final mark ends the string.

NOUN_PHRASES = [
    (r"v([DO])", r"V\1"),
    # After an article or a preposition, a word that may be a verb is not one.
    (r"([DP]R*)(?:[Aae]+[vN]|[vaVeE])", r"\1N"),
    (r"(^|,)A+v", r"\1N"),
    (r"TR?[VvaX]", "TN"),
]
FINITE_VERB = r"[XZVvEe]|[SsNd]R*a|(?:^|,)R*a[DdOsPR]|z[DdRGPT]|^[sd]?z|zA[.!?,]"
NO_SUBJECT = either(
    r"^[CR]*E[^,?]*[.!]$",
    r"^C?R*e[DOdPTRC][^,XZ]*[.!]$",
    r"^C?R*U[^,XZEeVv]*(?:[XZ]+R*[XEeVv]*|[EeVv])[^,XZEeVvSa]*[.!]$",
)
# An auxiliary at the end stands for a verb in an earlier sentence, unless its own gives one: "Do what you can."
ELLIPSIS = r"(?:^|,)[^WU]*[SsNvR]XR*[.!]$"
