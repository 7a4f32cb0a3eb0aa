from cotkit.answers import read_factor_scores, read_score
from tests.answers.tables import each

FACTORS = ("theme", "objects", "activities", "other")

# Each of these gives theme 3, objects 2, activities 4 and other 1.
LAYOUTS = {
    "one line": "theme=3, objects=2, activities=4, other=1",
    "semicolons": "THEME: 3; OBJECTS: 2; ACTIVITIES: 4; OTHER: 1.",
    "dashes": "Theme - 3\nObjects - 2\nActivities – 4\nOther — 1",
    "no separator": "Theme 3\nObjects 2\nActivities 4\nOther 1",
    "Windows line ends": "Theme: 3\r\nObjects: 2\r\nActivities: 4\r\nOther: 1\r\n",
    "spaced over 4": "Theme: 3 / 4\nObjects: 2 / 4\nActivities: 4 / 4\nOther: 1 / 4",
    "bold values": "Theme: **3**/4\nObjects: **2**\nActivities: **4/4**\nOther: *1*",
    "words": "Theme: three\nObjects: two\nActivities: four\nOther: one",
    "brackets": "Theme (3), objects (2), activities (4), other (1)",
    "scale in words": "Theme (0 to 4): 3\nObjects (out of 4): 2\nActivities [0-4]: 4\nOther (0–4): 1",
    "scale first": "On a scale of 0 to 4:\nTheme: 3\nObjects: 2\nActivities: 4\nOther: 1",
    "bracketed list": "(1) Theme: 3 (2) Objects: 2 (3) Activities: 4 (4) Other: 1",
    "list in one line": "1. Theme: 3 2. Objects: 2 3. Activities: 4 4. Other: 1",
    "numbered factors": "Factor 1 (theme): 3\nFactor 2 (objects): 2\nFactor 3 (activities): 4\n"
    "Factor 4 (other): 1",
    "headings": "### 1. Theme\nBoth are on 2 genes.\nScore: 3\n### 2. Objects\nScore: 2\n"
    "### 3. Activities\nScore: 4\n### 4. Other\nScore: 1",
    "value below": "Theme:\n3\nObjects:\n2\nActivities:\n4\nOther:\n1",
    "wide table": "| Theme | Objects | Activities | Other |\n|---|---|---|---|\n| 3 | 2 | 4 | 1 |",
    "wide table with a mean": "| Theme | Objects | Activities | Other | Average |\n|-|-|-|-|-|\n"
    "| 3 | 2 | 4 | 1 | 2.5 |",
    "wide table, then prose": "| Theme | Objects | Activities | Other |\n|-|-|-|-|\n| 3 | 2 | 4 | 1 |\n"
    "They are close.",
    "table with reasons": "| # | Factor | Score | Why |\n|-|-|-|-|\n| 1 | Theme | 3 | 2 genes |\n"
    "| 2 | Objects | 2 | p53 |\n| 3 | Activities | 4 | same |\n| 4 | Other | 1 | 24 h |",
    "table with reasons first": "| Theme | 2 genes | 3 |\n| Objects | IL-6 | 2 |\n"
    "| Activities | same | 4 |\n| Other | 24 h | 1 |",
    "bare row": "3, 2, 4, 1",
    "bare numbered list": "1. 3\n2. 2\n3. 4\n4. 1",
    "JSON strings": '{"theme": "3", "objects": "2/4", "activities": "4", "other": "1"}',
    "JSON long keys": "{'theme_score': 3, 'participating_objects': 2, 'activity': 4, 'other_factors': 1}",
    "JSON camel case": '{"themeScore": 3, "objectsScore": 2, "activitiesScore": 4, "otherFactors": 1}',
    "JSON nested": '{"theme": {"why": "2 genes", "score": 3}, "objects": {"score": 2}, '
    '"activities": {"score": 4}, "other": {"score": 1}, "average": 2}',
    "JSON list": '[{"factor": "theme", "score": 3}, {"factor": "objects", "score": 2}, '
    '{"factor": "activities", "score": 4}, {"factor": "other", "score": 1}]',
    "fields": "[[ ## theme ## ]]\n3\n\n[[ ## objects ## ]]\n2\n\n[[ ## activities ## ]]\n4\n\n"
    "[[ ## other ## ]]\n1\n\n[[ ## completed ## ]]",
    "tags": "<theme>3</theme><objects>2</objects><activities>4</activities><other>1</other>",
    "score first": "I give 3 for theme, 2 for objects, 4 for activities and 1 for other factors.",
    "prose": "The theme scores 3. The objects get a 2. The activities deserve a 4, and other factors a 1.",
    "reason after": "Theme: 3 - both on IL-2\nObjects: 2, as 5 differ\nActivities: 4. Both bind.\n"
    "Other: 1 since 10 mice died",
    "reason opens with a number": "Theme: 2 genes are shared. Score: 3\nObjects: 2\nActivities: 4\nOther: 1",
    "reason names a factor": "Theme: 3 (the objects differ)\nObjects: 2 (same theme)\n"
    "Activities: 4\nOther: 1",
    "reason, then a bracket": "Theme: both on miR-21 (3/4)\nObjects: p53 only (2)\nActivities: same, 4\n"
    "Other: time differs -> 1",
    "word after the score": "Theme: 3 similar\nObjects: 2 partly alike\nActivities: 4 same\nOther: 1 low",
    "sentences echoed": "Sentence 1: 5 cats sit.\nSentence 2: 7 cats sit.\n\nTheme: 3\nObjects: 2\n"
    "Activities: 4\nOther: 1",
    "sentences quoted midway": "Theme: 3\nSentence 1: cats\nSentence 2: dogs\nObjects: 2\nActivities: 4\n"
    "Other: 1",
    "prose with is": "The theme is 3. The objects are 2. The activities are 4. The other factors are 1.",
    "arrows": "Theme → 3\nObjects → 2\nActivities → 4\nOther → 1",
    "of the": "The similarity of the themes is 3, of the objects 2, of the activities 4, "
    "and of other factors 1.",
    "question echoed": "Theme: How alike are the themes? 3\nObjects: How alike are they? 2\nActivities: 4\n"
    "Other: 1",
    "range in a reason": "Theme: 3\nObjects: 2 (between 1 and 5 mice)\nActivities: 4\nOther: 1",
    "percent in a reason": "Theme: 80% of the words match; score 3\nObjects: 2\nActivities: 4\nOther: 1",
    "correction in the line": "Theme: 2. Actually, 3.\nObjects: 2\nActivities: 4\nOther: 1",
    "total": "Theme: 3\nObjects: 2\nActivities: 4\nOther: 1\nTotal: 10/16",
    "remark after": "Theme: 3\nObjects: 2\nActivities: 4\nOther: 1\n\nThe theme is shared by 2 sentences.",
    "correction": "Theme: 1\nObjects: 2\nActivities: 4\nOther: 1\nCorrection:\nTheme: 3",
    "several others": "Theme: 3\nObjects: 2\nActivities: 4\nOther (tone): 2\nOther (time): 0",
    "items under other": "Theme: 3\nObjects: 2\nActivities: 4\nOther factors:\n- Tone: 2\n- Time: 0",
    "closing tag only": "Theme: 0?\n</think>\nTheme: 3\nObjects: 2\nActivities: 4\nOther: 1",
    "run-on pair": "Theme: 3\nObjects: 2\nActivities: 4\nOther: 1\n\nSentence 1: A dog runs.\n"
    "Sentence 2: A cat naps.\nTheme: 0\nObjects: 0\nActivities: 0\nOther: 0",
    "run-on question": "Theme: 3\nObjects: 2\nActivities: 4\nOther: 1\n\nQ: Next pair.\nTheme: 0",
}

PARTIAL = {
    "decimals": ("Theme: 3.5/4\nObjects: 2,5\nActivities: 4.0\nOther: .5", (3.5, 2.5, 4, 0.5)),
    "not applicable": ("Theme: 1\nObjects: not applicable\nActivities: 2\nOther: 0", (1, None, 2, 0)),
    "none": ("Theme: 1\nObjects: 1\nActivities: 2\nOther: none\nFinal score: 1", (1, 1, 2, None)),
    "dash": ("Theme: 1\nObjects: 1\nActivities: 2\nOther: -", (1, 1, 2, None)),
    "blank": ("Theme:\nObjects: 1\nActivities: 2\nOther: 3", (None, 1, 2, 3)),
    "N/A with a number": ("Theme: 1\nObjects: 1\nActivities: 2\nOther: N/A (all 3 done)", (1, 1, 2, None)),
    "unnamed score after": ("Theme: 1\nObjects: 1\nOther: none\nSimilarity score: 2", (1, 1, None, None)),
    "count, not a score": ("Theme: 2 similar genes\nObjects: 3", (None, 3, None, None)),
    "only one": ("Theme: 4", (4, None, None, None)),
}

UNUSABLE = {
    "negative": "Theme: -1\nObjects: 2\nActivities: 4\nOther: 1",
    "just above": "Theme: 3\nObjects: 2\nActivities: 4\nOther: 4.5",
    "above, in JSON": '{"theme": 3, "objects": 7, "activities": 1, "other": 1}',
    "above, with a word": "Theme: 3\nObjects: 9 very alike\nActivities: 4\nOther: 1",
    "over 5": "Theme: 3/5\nObjects: 2/5\nActivities: 4/5\nOther: 1/5",
    "out of 10": "Theme: 3 out of 10\nObjects: 2 out of 10",
    "another scale stated": "On a scale of 1 to 5:\nTheme: 3\nObjects: 2\nActivities: 4\nOther: 1",
    "percent": "Theme: 75%\nObjects: 50%\nActivities: 100%\nOther: 0%",
    "range": "Theme: 2-3\nObjects: 2\nActivities: 4\nOther: 1",
    "form echoed": "Theme: <score>\nObjects: <score>\nActivities: <score>\nOther: <score>",
    "scale echoed": "Theme: 0-4\nObjects: 0-4\nActivities: 0-4\nOther: 0-4",
    "all N/A": "Theme: N/A\nObjects: N/A\nActivities: N/A\nOther: N/A",
    "overall only": "Overall similarity: 3",
    "words only": "Theme: high\nObjects: low\nActivities: the same\nOther: one is longer",
    "open thought": "<think>Theme: 3\nObjects: 2\nActivities: 4\nOther: 1",
    "refusal that names factors": "I cannot rate the theme, objects or activities without sentence 2.",
    "too few bare scores": "3, 2, 4",
}

OWN_FACTORS = {
    "spaces for underscores": ("Word choice: 2\nTone: 3", {"word_choice": 2, "tone": 3}),
    "one name inside another": ("Time of day: 1\nTime: 4", {"time": 4, "time of day": 1}),
    "a synonym is a name": ("Theme: 1\nTopic: 4", {"theme": 1, "topic": 4}),
    "name with a digit": ("Aspect 2: 3\nTone: 1", {"aspect 2": 3, "tone": 1}),
    "name with symbols": ("Cause (why): 3\nTone: 1", {"cause (why)": 3, "tone": 1}),
    "name of a summary": ("Overall: 3\nTone: 1", {"overall": 3, "tone": 1}),
}

OVERALL = {
    "bare": ("3", 3),
    "zero": (" 0.", 0),
    "continuation": (" 2.5, because 1 object differs.", 2.5),
    "prose": ("Sentence 1 and sentence 2 are close. I would rate them a 3.", 3),
    "scale echoed": ("On a scale from 0 to 4, the similarity is 2.", 2),
    "scale explained": ("From 0 (unrelated) to 4 (the same meaning), I give 3.", 3),
    "overall after factors": ("Theme: 4\nObjects: 2\nOverall: 3", 3),
    "worked mean": ("Average: (3 + 2) / 2 = 2.5", 2.5),
    "box": (r"\boxed{3}", 3),
    "above": ("Score: 5", None),
    "range": ("2-3", None),
    "no score": ("Both mention 2 dogs.", None),
    "refusal": ("I cannot give a score from 0 to 4.", None),
    "empty": ("", None),
}


@each("reply", LAYOUTS)
def test_layout(reply):
    assert read_factor_scores(reply) == {"theme": 3, "objects": 2, "activities": 4, "other": 1}


@each(("reply", "scores"), PARTIAL)
def test_values_and_gaps(reply, scores):
    assert read_factor_scores(reply) == dict(zip(FACTORS, scores, strict=True))


@each("reply", UNUSABLE)
def test_unusable(reply):
    assert read_factor_scores(reply) is None


@each(("reply", "expected"), OWN_FACTORS)
def test_own_factors(reply, expected):
    assert read_factor_scores(reply, list(expected)) == expected


@each(("reply", "expected"), OVERALL)
def test_overall_score(reply, expected):
    assert read_score(reply) == expected
