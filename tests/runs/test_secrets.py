import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow.runs import mask_secrets
from skillwinnow.runs.secrets import mask_name

# Labels that identify any value as a credential.
EXPLICIT_TEMPLATES = [
    'password       = "@"',
    "password:    @",
    'os.environ["API_KEY"] = "@"',
    "config['password'] = '@'",
    'password: str = "@"',
    'password: str | None = "@"',
    "const apiKey: string = '@'",
    'let token: &str = "@";',
    'var secret string = "@"',
    "define('DB_PASSWORD', '@');",
    'user.setPassword("@")',
    "- name: DB_PASSWORD\n          value: @",
    '{"name": "API_KEY", "value": "@"}',
    '<add key="Password" value="@"/>',
    "password: |\n  @",
    "password for admin: @",
    "password (prod): @",
    "PGPASSWORD=@ psql",
    "PASSWORD2=@",
    "x-api-key: @",
    "deploy --api-key @ now",
    "the passphrase was @",
    "CREATE USER ada IDENTIFIED BY '@'",
    'headers["Authorization"] = "Bearer @"',
    "密码（生产环境）：@",
    "数据库密码改成@，谢谢",
    "我的密碼是 @",
    "API密钥为“@”",
    "口令＝@",
]
# Labels that identify a value as a credential only if it looks random.
VAGUE_TEMPLATES = [
    "pass: @",
    "pw=@",
    "here's my key: @",
    "auth: @",
    "the token is @",
    "| password | @ |",
    "账号admin密码@请登录",
    "ENV API_KEY @",
    "凭证：@",
]
ORDINARY_TEXTS = [
    "The password is incorrect, and my password is not accepted.",
    "密码是什么？密码：忘记了，请重置密码。令牌是过期的",
    "token_count: 123456, max_token=100, max_tokens: 4096",
    "primary_key=id, sort_key: created_at, key: value, sorted(rows, key=len)",
    "issue key: PROJ-1234, key: config2.yaml, cache key: user42abc",
    "pass: 12/15, first pass: lint, bypass: rule42x, pin: v1.2.3",
    "password: str\ntoken = None\napi_key = os.environ['API_KEY']\npassword=$DB_PASSWORD",
    'get_secret("database") and fields = ["password", "email"]',
    "password_file=/run/db1 token_url=https://login.example/v2",
    "revert commit " + "0123abcd" * 5,
    "cookie: chocolate chip",
    "Reset the password for user42 and use token sha256sum.py",
]


@pytest.mark.parametrize("template", EXPLICIT_TEMPLATES)
def test_explicit_label_masks_a_dictionary_word(template):
    assert "swordfish" not in mask_secrets(template.replace("@", "swordfish"))


@given(st.from_regex(r"[A-Z][a-z]{3,9}[0-9]{2}[A-Za-z0-9!#]{0,300}", fullmatch=True))
def test_any_label_masks_a_random_value_idempotently(secret):
    for template in EXPLICIT_TEMPLATES + VAGUE_TEMPLATES:
        masked = mask_secrets(template.replace("@", secret[:200]))
        assert secret[:6] not in masked, template
        assert mask_secrets(masked) == masked, template


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("password={}", "$ecret"),
        ("password: {}", "!@#$%^&*"),
        ("password: {}", "пароль"),
        ("密码是这个{}", "abc123"),
        ("the token is {}", "48151623"),
        ("PIN: {}", "4815"),
        ("Authorization: Negotiate {}", "abcdefghijkl"),
    ],
)
def test_unusual_value_is_masked(template, secret):
    assert secret not in mask_secrets(template.format(secret))


def test_long_value_is_masked_to_its_end():
    assert mask_secrets("password=" + "x!" * 400 + " ok") == "password=[masked] ok"


@pytest.mark.parametrize("text", ORDINARY_TEXTS)
def test_ordinary_text_is_unchanged(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize("name", ["0123abcd" * 4, "token:refresh", "password-reset-17"])
def test_ordinary_name_is_unchanged(name):
    assert mask_name(name) == name
