"""A misspelled name in skillwinnow.toml is reported before it can leave a skill unprotected."""

import pytest

from skillwinnow import Library, Plan, apply, curate
from skillwinnow.core.errors import InputError
from skillwinnow.curation import Decision
from skillwinnow.runs import from_records


def test_curate_and_apply_reject_misspelled_pin(library_of):
    library = library_of("vat-rates", "send-fax", config='pins = ["vat-rate"]')
    expected = "the pin vat-rate matches no skill; did you mean vat-rates"
    with pytest.raises(InputError, match=expected):
        curate(library)
    plan = Plan(library=str(library.path), decisions=[Decision(skill="vat-rates", action="remove")])
    with pytest.raises(InputError, match=expected):
        apply(plan)


def test_pin_for_another_project_is_a_note(library_of, write_skill):
    personal_root = library_of("send-fax", config='pins = ["deploy-site"]').path
    library = Library.open(personal_root, write_skill("book-room", root="project").parent)
    assert any("the pin deploy-site" in note for note in curate(library).notes)


@pytest.mark.parametrize(
    "config", ['disabled = ["send-faxx"]', "weights.send-faxx = 0.5", 'aliases.fax = "send-faxx"']
)
def test_plan_notes_other_misspelled_names(library_of, config):
    notes = curate(library_of("send-fax", config=config)).notes
    assert "send-faxx matches no skill; did you mean send-fax?" in notes[0]


def test_disabled_skill_is_not_reported_as_misspelled(library_of):
    library = library_of("send-fax", "send-fax-2", config='disabled = ["send-fax-2"]')
    assert not any("matches no skill" in note for note in curate(library).notes)


def test_curate_rejects_misspelled_task_type(library_of):
    library = library_of("send-fax", config="[thresholds.by_type.invoces]\nmax_type_drop = 0")
    runs = from_records([{"task_type": "invoices", "steps": [], "task_success": True}])
    with pytest.raises(InputError, match="did you mean invoices"):
        curate(library, runs)
