import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow import Library, OfferBuilder, Router, offer
from skillwinnow.runs import from_records

UNRELATED_TOPICS = "weather stock recipe flight hotel movie lyrics chess tide pollen horoscope bus"


def define_tool(name, description, *parameters, **fields):
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"name": name, "description": description, "input_schema": schema, **fields}


TOOLS = [
    define_tool("cancel_order", "Cancel a purchase.", "order_id"),
    define_tool("list_orders", "Show what a shopper has bought."),
    define_tool("get_order", "Show one item.", "order_id"),
    define_tool("send_invitation", "Invite a guest to a party.", "guest_email"),
    define_tool("find_email_address", "Consult the staff directory.", "name"),
    define_tool("void_voucher", "Void a voucher.", "couponId"),
    define_tool("get_wallet", "Show a balance.", output_schema={"coupon_id": "string"}),
    define_tool("deploy_site", "Deploy the website.", dependencies=["compile_assets"]),
    define_tool("compile_assets", "Bundle scripts.", dependencies=["lock_branch"]),
    define_tool("lock_branch", "Freeze a branch."),
    define_tool("translate_text", "Translate text into another language."),
    define_tool("translate_legacy", "Translate text or Latin into another language."),
    *(define_tool(f"{topic}_report", f"Report on {topic}.") for topic in UNRELATED_TOPICS.split()),
]


@pytest.fixture
def open_tools(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")

    def open_library(config="", tools=TOOLS):
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        (tmp_path / "skillwinnow.toml").write_text(config)
        return Library.open(tmp_path / "tools.json")

    return open_library


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cancel my purchase", ["cancel_order", "list_orders"]),
        ("invite Ada to the party", ["find_email_address", "send_invitation"]),
        ("void the voucher", ["get_wallet", "void_voucher"]),
        ("deploy the website", ["compile_assets", "deploy_site", "lock_branch"]),
    ],
)
def test_offer_includes_prerequisites_and_dependencies(open_tools, query, expected):
    assert offer(open_tools(), query) == expected


def test_offer_covers_each_step_of_a_request(open_tools):
    names = offer(open_tools(), "Report on the weather, and then translate it. Void the voucher.")
    assert {"weather_report", "translate_text", "void_voucher"} <= set(names)
    assert "deploy_site" not in names


def test_offer_includes_companions_from_runs_that_did_not_fail(open_tools):
    def create_runs(success):
        steps = [{"skill": "tide_report"}, {"skill": "lock_branch"}]
        return from_records([{"steps": steps, "task_success": success}] * 5)

    assert "lock_branch" in offer(open_tools(), "when is the tide?", create_runs(True))
    assert "lock_branch" not in offer(open_tools(), "when is the tide?", create_runs(False))


def test_offer_includes_pinned_tools_even_if_nothing_fits(open_tools):
    assert offer(open_tools('pins = ["bus_report"]'), "???") == ["bus_report"]


@pytest.mark.parametrize("tools", [TOOLS, TOOLS[8:14]], ids=["large", "small"])
def test_downweighted_tool_is_offered_only_where_it_fits_best(open_tools, tools):
    assert "translate_legacy" in offer(open_tools(tools=tools), "translate this text")
    library = open_tools("[weights]\ntranslate_legacy = 0.2", tools)
    assert "translate_legacy" not in offer(library, "translate this text")
    assert "translate_legacy" in offer(library, "I need Latin")


def test_small_library_is_offered_whole(open_tools):
    library = open_tools(tools=TOOLS[:12])
    assert offer(library, "cancel my purchase") == [skill.name for skill in library]


def test_manual_only_skills_are_never_offered(open_tools):
    tools = [*TOOLS, define_tool("wipe", "Wipe the disk.") | {"disable-model-invocation": True}]
    assert "wipe" not in offer(open_tools(tools=tools), "wipe the disk")


def test_offers_are_in_library_order_and_independent_of_the_batch(open_tools):
    builder = OfferBuilder(Router(open_tools()))
    words = st.sampled_from([*UNRELATED_TOPICS.split(), "cancel", "and", "'", ".", "天气", ""])

    @given(st.lists(st.lists(words).map(" ".join), max_size=3))
    def check_offers(queries):
        offers = builder.build_many(queries)
        assert offers == [builder.build(query) for query in queries]
        assert offers == [sorted(set(names)) for names in offers]

    check_offers()


def test_route_command_prints_the_offer(open_tools, cli):
    open_tools()
    output = cli("route", "tools.json", "cancel my purchase", "--offer", "--json").stdout
    assert json.loads(output)["results"][0]["offer"] == ["cancel_order", "list_orders"]
