import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.locomo import load_conversations
from hosting.credentials.marker import MARKER
from hosting.credentials.text import blank_credentials, holds_credential

RANDOM = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
# Each is a way to write a secret, and the secret.
CREDENTIALS = [
    *(
        ("use {} for that", prefix + RANDOM)
        for prefix in ("mt_", "sk-", "sk-ant-api03-", "sk-proj-", "sk_live_", "ghp_", "github_pat_", "glpat-", "hf_")
    ),
    ("slack {}", "xoxb" + "-1234567890-abcdefghij"),
    ("aws ({})", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("maps {}", "AIza" + RANDOM[:35]),
    ("jwt {}", "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0." + RANDOM),
    ("first line\n{}", "ghp_" + RANDOM),
    ("-----BEGIN OPENSSH " + "PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----", RANDOM),
    ("-----BEGIN " + "PRIVATE KEY-----\n{}", RANDOM),
    ("password={}", "hunter"),
    ("DB_PASSWORD = '{}'", "correct horse battery"),
    ('{{"password": "{}"}}', "swordfish"),
    ("Password: {}", "swordfish"),
    ("**Password:** {}\nnext line", "swordfish"),
    ("My password is {}.", "hunter2"),
    ("my wifi password is {} if you need it", "Tr0ub4dor&3"),
    ("The password for my home router is {}", "p@ssword!x"),
    ('my passphrase is "{}"', "correct horse battery staple"),
    ("my password is {}", "123456"),
    ("my password is {}", "99bottles"),
    ("my password is {}", "correcthorsebatterystaple"),
    ("the password was {}", "BlueGiraffe"),
    ("log in as admin with password {} today", "hunter2"),
    ("password={}", "P4ss(word"),
    ("my password\xa0is\xa0{}", "hunter2"),
    ("My card PIN is {}", "4821"),
    ("api_key: {}", RANDOM),
    ("My API key is {}", RANDOM),
    ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
    ("https://example.com/?token=ab&password={}", "hunter"),
    ("postgres://ann:{}@db.example.com/app", "s3cret"),
    ("Authorization: Bearer {}", RANDOM),
    ("password={}", "x1" * 300),
]
ORDINARY = [
    "I use a password manager.",
    "My password is stored in 1Password.",
    "My password is strong, and I change it yearly",
    "The password is 16 characters long.",
    "The password is 12-16 characters, and I changed my password 2023 or so",
    "Her password was compromised!",
    "The password is case-sensitive.",
    "The wifi password is on the fridge",
    "Password: ask Maria at the front desk",
    "Password policy: 12+ characters",
    "I forgot my password: it happens a lot",
    "My password manager is 1Password",
    "Passwords are hashed with argon2id; the password is SHA-256-hashed first",
    "Never write password=... in a note",
    "Set password=$DB_PASSWORD or password=<yours>",
    "password = os.environ['PW']",
    "Password: required",
    "The API key is in the vault, and the token is rotated monthly.",
    "The secret is 2 teaspoons of cinnamon.",
    "The secret: well-seasoned cast-iron",
    "max_tokens=1200 and token: 4096",
    "I like scikit-learn, or sk-learn-compatible-estimators-for-short",
    "Bearer authentication-related questions go to Sam",
    "The commit is 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "My spin is 1200 rpm, and the pin is loose",
    "ssh://git@example.com:22/repo and http://localhost:8080/@me",
    "-----BEGIN PUBLIC KEY-----",
    "Use the --password flag, or --password-stdin",
    "mysql -u root -p shop && mkdir -p out && cp -pr a b",
    "docker run --name mysql -p3306:3306 -u 1000:1000 mysql",
    "ssh -p 2222 host; git push -u origin main:main; sort --key 2",
    'curl -u "$USER:$TOKEN" https://example.com; curl -u ann https://example.com',
    '["--password", "--verbose"]',
    '["--token-file", "token.txt", "--max-tokens", "4096", "--key", "customer_id"]',
    '{"columns": ["password", "email"], "key": "9fceb02d0ae598e95dc970b7", "token": "USDC"}',
    '[{"name": "password", "type": "text"}, {"name": "city", "value": "Oslo"}]',
    '{name: "password", value: chosen}',
    "run(['--password', chosen]); const auth = `Bearer ${token}`",
    '{"sortKey": "created_at", "session": "deploy-main", "status": "pass", "author": "x9Yz81kk"}',
    "JOIN_KEY=customer_id LOOKUP_KEY=order_no",
    "Favourite cookie: chocolate chip!",
    "PASSWORD: ask Maria",
    "Basic understanding of the bearer bonds",
]
IN_ARGUMENTS = [
    '["--password", "@"]',
    "['--db-password',\n  '@', '--verbose']",
    '["--api-key", "@"]',
    '["--client-secret=@"]',
    "deploy --token @ --fast",
    "deploy --password '@'",
    '{name: "password", value: "@"}',
    '{"value": "@", "name": "DB_PASSWORD"}',
    '{"name": "Password", "type": "textbox", "ref": "e5", "value": "@"}',
    '{"Key": "api_key", "Value": "@"}',
    '{"ParameterKey": "DBPassword", "ParameterValue": "@"}',
    '{"name": "Authorization", "value": "Bearer @"}',
    "env:\n  - name: DB_PASSWORD\n    value: @\n",
    '[["password", "@"]]',
    'headers.set("X-Api-Key", "@")',
    '{"pw": "@"}',
    '{"client_secret": "@"}',
    "DB_PASS=@ ./run",
    "mysql -h db -u root -p@ shop",
    "cd x\nmysqldump -p'@' shop",
    '{"command": "mysql", "args": ["-u", "root", "-p@"]}',
    '{"args": ["-u", "root", "-p@"], "command": "mysql"}',
    '{"name": "user[password]", "value": "@"}',
    "sshpass -p @ ssh -p 22 host",
    "docker login -u ann -p @ registry.example.com",
    "redis-cli -h cache -a @ ping",
    "sqlcmd -U sa -P @",
    "curl -u ann:@ https://example.com",
    "curl -s 'https://example.com/?a=1&b=2' \\\n  --user 'ann:@'",
    '["curl", "-su", "ann:@"]',
    "curl -H 'X-Api-Key: @' https://example.com",
    "curl -H 'Cookie: sid=@' https://example.com",
    "openssl rsa -passin pass:@",
    "CREATE USER ann IDENTIFIED BY '@'",
    "ALTER ROLE ann WITH PASSWORD '@'",
]


@pytest.mark.parametrize("form", IN_ARGUMENTS)
@pytest.mark.parametrize("secret", ["hunter22", "Tr0ub4dor!3", RANDOM])
def test_a_credential_in_arguments_is_blanked_at_any_depth_of_json_and_when_cut_short(form, secret):
    text, expected = form.replace("@", secret), form.replace("@", MARKER).replace(f"sid={MARKER}", MARKER)
    for _ in range(3):
        assert blank_credentials(text) == expected
        assert blank_credentials(expected) == expected
        if not form.startswith(('{"value"', '{"args"')):  # there the cut takes away what tells it
            assert secret[:7] not in blank_credentials(text[: text.index(secret) + len(secret) - 1])
        text, expected = json.dumps({"code": text}), json.dumps({"code": expected})


@pytest.mark.parametrize("secret", ["swordfish", "correct horse battery", 'a"b\\c d', "it's-mine", "(abc)123"])
def test_a_password_in_json_is_blanked_whole_whatever_it_holds(secret):
    def shapes(value):
        return {"args": ["--password", value], "field": {"name": "password", "value": value}, "password": value}

    assert json.loads(blank_credentials(json.dumps(shapes(secret)))) == shapes(MARKER)


@pytest.mark.parametrize(("form", "secret"), CREDENTIALS)
def test_a_credential_is_found_and_blanked_also_inside_json(form, secret):
    text = form.format(secret)
    assert holds_credential(text)
    in_json = json.dumps({"text": text}, ensure_ascii=False)
    for blanked in blank_credentials(text), json.loads(blank_credentials(in_json))["text"]:
        assert secret[-12:] not in blanked
        assert not holds_credential(blanked)


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_sentence_is_left_alone(text):
    assert not holds_credential(text)
    assert blank_credentials(text) == text


@given(st.lists(st.sampled_from([*(form.format(secret) for form, secret in CREDENTIALS), *'"\\\n :=', "password"])))
def test_blanking_leaves_json_valid(pieces):
    assert len(json.loads(blank_credentials(json.dumps({"text": "".join(pieces), "kind": "fact"})))) == 2


@pytest.mark.parametrize(
    "piece", ["token=", "sk-", "eyJ", "://a:", "password for ", "-----BEGIN ", "Bearer ", "mysql -p ", "--token "]
)
def test_a_long_repetitive_text_is_read_to_its_end(piece):
    assert blank_credentials(f"{piece * 20_000}\npassword=hunter2").endswith(MARKER)


def test_no_turn_of_everyday_conversation_is_taken_for_a_credential(shared):
    conversations = load_conversations(shared / "data" / "locomo10.json")
    turns = [turn.content for each in conversations for session in each.sessions for turn in session]
    assert len(turns) > 5000
    assert list(filter(holds_credential, turns)) == []


@given(st.lists(st.lists(st.sampled_from([*IN_ARGUMENTS, *"\"'\\\n :=1", "--password", "mysql -p", "pw"]), max_size=4)))
def test_blanking_leaves_a_list_of_arguments_a_list_of_as_many(arguments):
    written = json.dumps(["".join(pieces).replace("@", "hunter2") for pieces in arguments])
    assert len(json.loads(blank_credentials(written))) == len(arguments)


def test_a_password_that_is_a_number_becomes_a_string():
    blanked = blank_credentials('{"password":123456,"field":{"name":"password","value":123456}}')
    assert json.loads(blanked) == {"password": MARKER, "field": {"name": "password", "value": MARKER}}
