"""Tells from its wording whether a statement belongs in the profile. It knows English only."""

import re

from memory.personal.items import PROFILE_KINDS

# A longer text is a note, which would crowd the profile whatever it begins with.
LONGEST_STATEMENT = 240

_OPENING = r"(?:(?:please )?(?:remember|note)(?: that|:)? |(?:by the way|btw|fyi|actually|also|now),? )*"
_WHO = r"(?:i|we|(?:the )?user|he|she|they)"
_HOW = r"(?: (?:really|much|now|also|still|just|strongly|absolutely|currently|recently|generally|no longer))*"
_IS = rf"(?:{_WHO}(?: am| is| are|'m|'re|'s)|im|is){_HOW}(?: not)?"
_DOES = rf"(?:{_WHO}(?:'ve| have| has)?{_HOW} )?"
_MY = r"(?:my|our|(?:the )?user's|his|her|their)"
_DIETS = r"vegetarian|vegan|pesc[ae]tarian|teetotal\w*|sober|kosher|halal|keto|\w+[- ]free|on an? [\w -]+ diet"
_TRAITS = r"""allergic|(?:\w+[- ])?intolerant|diabetic|c[o]?eliac|asthmatic|epileptic|autistic|dyslexic|deaf|blind
|colou?r[- ]?blind|hard of hearing|pregnant|(?:left|right)-handed|married|single|engaged|divorced|widowed|retired
|self-employed|unemployed|muslim|jewish|christian|catholic|hindu|buddhist|sikh|atheist|gay|lesbian|bisexual|trans
|non-?binary|fluent|based in|living in|from|called|named|\d+ years|\d+\W*$|(?-i:[A-Z][a-z]+)\W*$
|an? (?!bit|little|lot|few)\w+""".replace("\n", "")

_IDENTITY = re.compile(
    rf"""{_OPENING}(?:{_IS} (?:(?:severely|very|mildly|highly|deathly) )?(?:{_TRAITS})
|{_DOES}(?:lives? (?:in|at|on|with)|(?:moved|relocated|emigrated) (?:back )?to|works? (?:as|at|for)|speaks?|was born
|grew up|comes? from|go(?:es)? by|uses? (?:a wheelchair|\w+/\w+ pronouns))
|{_DOES}(?:have|has|got) (?:[\w-]+ ){{0,3}}(?:allerg(?:y|ies)|intolerance|diabetes|asthma|epilepsy|adhd|dyslexia|disease
|kids?|child(?:ren)?|sons?|daughters?)
|{_MY} (?:\w+ )?(?:name|nickname|birthday|date of birth|age|pronouns|time ?zone|nationality|language|home ?town
|job|job title|role|profession|occupation|employer|blood type|wife|husband|partner|spouse)(?:'s name)? (?:is|are)
|allergic to|call me)(?!\w)""".replace("\n", ""),
    re.IGNORECASE,
)
_PREFERENCE = re.compile(
    rf"""{_OPENING}(?:{_IS} (?:an? )?(?:strict(?:ly)? )?(?:{_DIETS}|(?:big |huge )?fan of|(?:morning|night) \w+)
|{_DOES}(?:(?:always|usually|don'?t|doesn't|do not|does not) )*(?:prefers?|(?:dis)?likes?|loves?|enjoys?|hates?|avoids?)
|{_DOES}(?:don'?t|doesn't|do not|does not|never|can'?t|cannot|only|no longer) (?:eat|drink|smoke|drive|stand|want|use)s?
|{_WHO}(?:'d| would) (?:rather|prefer)|{_WHO} (?:always|never)|{_DOES}(?:keeps?|eats?|went|became) (?:a )?(?:{_DIETS})
|{_MY} (?:least )?(?:favou?rite|preferred|preference)|(?:please )?(?:always|never|don't|do not)
|(?:please )?(?:answer|reply|respond|address me)|vegetarian|vegan)(?!\w)""".replace("\n", ""),
    re.IGNORECASE,
)


def kind_of_statement(text: str) -> str:
    """For a text that came with no kind. Only its first words count: "I told Bo that I love Oslo" is a fact."""
    if len(text) > LONGEST_STATEMENT:
        return "fact"
    identity, preference = PROFILE_KINDS
    text = " ".join(text.replace("’", "'").split())
    return preference if _PREFERENCE.match(text) else identity if _IDENTITY.match(text) else "fact"
