import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow.similarity import DifferenceKind, compare_instructions

STEPS = st.lists(
    st.from_regex(r"Step[a-z]{3} [a-z]{4}x", fullmatch=True), min_size=2, max_size=8, unique=True
)


def format_list(steps):
    return "\n".join(f"{number}. {step}." for number, step in enumerate(steps, 1))


@pytest.mark.parametrize(
    "source, survivor",
    [
        ("1. Build it.\n2. Ship it.", "## Steps\n\n- build it\n- Ship it"),
        ("1. Build it.\n2. Ship it.", "Build it. Ship\nit."),
        ("Run **make** in the _root_.", "Run `make` in the root."),
        ("1. Build it.\n2. Ship it.", "1. Build it.\n2. Never ship on Fridays.\n3. Ship it."),
        ("## A\nOne.\n## C\nThree.", "## A\nOne.\n## B\nTwo.\n## C\nThree."),
        ("### Step 2: Ship\nPush.", "### Step 1: Test\nRun it.\n### Step 3: Ship\nPush."),
        ("```sh\nmake\n```", "Build it.\n\n  ~~~\n  make\n  ~~~"),
        ("1、核对金额，开具发票。", "- 确认已付款。\n- 核对金额, 开具发票"),
    ],
)
def test_formatting_and_added_instructions_are_contained(source, survivor):
    assert compare_instructions(source, survivor) is None


@pytest.mark.parametrize(
    "source, survivor",
    [
        ("Push to staging.", "Push to production."),
        ("Back up before the migration.", "Back up after the migration."),
        ("Delete the file.", "Remove the file."),
        ("Pay the supplier.", "Never pay the supplier."),
        ("Pay the supplier.", "Pay the supplier, if the owner agrees."),
        ("Wait 1.5 s.", "Wait 15 s."),
        ("Set the offset to -5.", "Set the offset to 5."),
        ("- 1.5 mg per dose", "- 2.5 mg per dose"),
        ("Stop at size > 10.", "Stop at size < 10."),
        ("Run git branch -d.", "Run git branch -D."),
        ("Run `rm -r a/.`", "Run `rm -r a/`"),
        ("```\nif a:\n  b()\nc()\n```", "```\nif a:\n  b()\n  c()\n```"),
        ("```\nrm -r out\n```", "```\ncd /\nrm -r out\n```"),
        ("迁移之前备份。", "迁移之后备份。"),
        ("删除旧数据。", "不要删除旧数据。"),
    ],
)
def test_changed_instruction_is_a_difference(source, survivor):
    assert compare_instructions(source, survivor).kind is DifferenceKind.INSTRUCTION
    assert compare_instructions(survivor, source).kind is DifferenceKind.INSTRUCTION


@pytest.mark.parametrize(
    "source, survivor",
    [
        ("- Drop the table.", "Never do the following:\n\n- Drop the table."),
        ("- Drop the table.", "- On staging\n  - Drop the table."),
        ("Drop the table.", "## Mistakes\nDrop the table."),
        ("### Reset\nDrop it.", "## Deprecated\n### Reset\nDrop it."),
        ("## Staging\nDrop it.", "## Staging\nKeep it.\n## Production\nDrop it."),
        ("Drop the table.", "Drop the table. Only if it is empty."),
        ("Drop the table.", "Drop the table. Skip this step in production."),
        ("Drop the table.", "Drop the table.\n\n## Update\nDo not drop the table."),
        ("Drop the table.", "Drop the table.\n\n## Update\nIgnore the steps above."),
        ("删除旧数据。", "删除旧数据。除非用户反对。"),
        ("- 删除旧数据。", "禁止以下操作：\n- 删除旧数据。"),
    ],
)
def test_added_condition_or_negation_is_a_difference(source, survivor):
    assert compare_instructions(source, survivor).kind is DifferenceKind.CONDITION


@given(STEPS, st.data())
def test_omitting_a_step_is_contained_in_one_direction(steps, data):
    omitted = data.draw(st.sampled_from(steps))
    stale = format_list(step for step in steps if step != omitted)
    assert compare_instructions(stale, format_list(steps)) is None
    assert omitted in compare_instructions(format_list(steps), stale).message


@given(STEPS, st.data())
def test_reordered_steps_are_a_difference(steps, data):
    reordered = data.draw(st.permutations(steps).filter(lambda order: order != steps))
    difference = compare_instructions(format_list(reordered), format_list(steps))
    assert difference.kind is DifferenceKind.ORDER
