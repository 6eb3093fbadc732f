"""The word lists that define VQA-Med's two metrics."""

_NEGATED = (
    "ain aren couldn didn doesn don hadn hasn haven isn mightn mustn needn shan shouldn wasn weren won wouldn"
)

# NLTK's English list of 2022, less the forms with an apostrophe, which is deleted before the list is used.
STOP_WORDS = frozenset(
    f"""
    a about above after again against all am an and any are as at be because been before being below between
    both but by can d did do does doing down during each few for from further had has have having he her here
    hers herself him himself his how i if in into is it its itself just ll m ma me more most my myself no nor
    not now o of off on once only or other our ours ourselves out over own re s same she should so some such t
    than that the their theirs them themselves then there these they this those through to too under until up
    ve very was we were what when where which while who whom why will with y you your yours yourself
    yourselves {_NEGATED}
    """.split()
)

_SPELLED_OUT = f"""
    {" ".join(f"{word}'t" for word in _NEGATED.split())} can't oughtn't
    could've might've must've not've should've would've
    couldn't've hadn't've mightn't've shouldn't've wouldn't've
    he'd it'd someone'd something'd there'd they'd who'd you'd how'd where'd
    he'd've it'd've she'd've somebody'd've someone'd've something'd've there'd've they'd've we'd've who'd've
    you'd've y'all'd've
    how'll it'll somebody'll someone'll something'll they'll what'll who'll why'll you'll y'all'll
    he's how's somebody's someone's that's there's what's when's where's who's why's
    there're they're what're why're you're they've we've what've where've who've you've
    ma'am o'clock 'twas y'all 'ow's'at
"""

# A contraction with one apostrophe left out gets it back. The official table has one entry backwards.
CONTRACTIONS = {
    word[:at] + word[at + 1 :]: word
    for word in _SPELLED_OUT.split()
    for at, mark in enumerate(word)
    if mark == "'"
} | {"somebody'd": "somebodyd"}

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
NUMBER_WORDS = {word: str(number) for number, word in enumerate(_NUMBERS)} | {"none": "0"}
