"""Fake secrets, built at run time, and text that must survive masking."""

import base64
import json
import random
import string
import uuid

_random = random.Random(4)
ALNUM = string.ascii_letters + string.digits


def noise(length, alphabet=ALNUM):
    return "Q7" + "".join(_random.choices(alphabet, k=length - 2))


def _segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def _key_block(kind):
    lines = "\n".join(noise(64) for _ in range(5))
    return "{0}BEGIN {1}{0}\n{2}\n{0}END {1}{0}".format("-" * 5, kind, lines)


# Each is known by its shape alone.
TOKENS = {
    "openai": "sk-" + noise(48),
    "openai project": "sk-" + "proj-" + noise(30) + "_" + noise(40) + "-" + noise(40),
    "anthropic": "sk-" + "ant-api03-" + noise(93) + "AA",
    "openrouter": "sk-" + "or-v1-" + noise(64, "0123456789abcdef"),
    "google": "AI" + "za" + noise(35),
    "google oauth": "ya" + "29." + noise(80),
    "langfuse": "sk-" + f"lf-{uuid.UUID(int=_random.getrandbits(128))}",
    "github": "gh" + "p_" + noise(36),
    "github app": "gh" + "s_" + noise(36),
    "github fine-grained": "github" + "_pat_" + noise(22) + "_" + noise(59),
    "gitlab": "gl" + "pat-" + noise(20),
    "npm": "npm" + "_" + noise(36),
    "aws": "AK" + "IA" + noise(16, string.ascii_uppercase),
    "slack": "xo" + "xb-1234567890-" + noise(24),
    "slack app": "xa" + "pp-1-" + noise(40),
    "hugging face": "hf" + "_" + noise(34),
    "groq": "gs" + "k_" + noise(52),
    "xai": "xa" + "i-" + noise(80),
    "perplexity": "pp" + "lx-" + noise(48),
    "tavily": "tv" + "ly-dev-" + noise(32),
    "nvidia": "nv" + "api-" + noise(64),
    "replicate": "r8" + "_" + noise(37),
    "stripe": "sk" + "_live_" + noise(24),
    "stripe test": "rk" + "_test_" + noise(24),
    "webhook": "wh" + "sec_" + noise(32),
    "langsmith": "ls" + "v2_pt_" + noise(32) + "_" + noise(10),
    "pypi": "py" + "pi-AgE" + noise(60),
    "google client": "GOC" + "SPX-" + noise(28),
    "jwt": ".".join((_segment({"alg": "HS256"}), _segment({"sub": noise(12)}), noise(43))),
    "private key": _key_block("PRIVATE KEY"),
    "openssh key": _key_block("OPENSSH PRIVATE KEY"),
}

# Each makes a secret of whatever stands in for `%s`.
SETTINGS = [
    "Authorization: Bearer %s",
    "authorization: token %s",
    "curl -H 'X-Api-Key: %s' localhost",
    "curl -u admin:%s localhost",
    "use bearer %s for it",
    "Cookie: theme=dark; sid=%s; lang=en",
    "Set-Cookie: sid=%s; Path=/",
    "postgres://app:%s@db:5432/shop",
    "redis://:%s@cache",
    "amqp://app:p@%s@broker/",
    "mysql://app:a/%s@db",
    "https://example.com/v1?key=%s&alt=sse",
    "https://example.com/?a=1&access_token=%s",
    "password=%s",
    "Password = %s",
    "password: %s",
    "**Password:** %s",
    "DB_PASSWORD=%s",
    "export GITHUB_TOKEN=%s",
    "STRIPE_KEY=%s",
    "aws_secret_access_key = %s",
    "Server=db;Pwd=%s;Database=shop",
    'password: str = "%s"',
    'os.environ["SERVICE_API_KEY"] = "%s"',
    "connect(user='app', passwd='two %s words')",
    '{"password": "%s"}',
    '{"password":"a\\"b %s"}',
    '{"clientSecret" : "%s"}',
    '{"token": "%s"}',
    "{'api_key': '%s'}",
    "'password' => '%s'",
    'apiKey := "%s"',
    "<password>%s</password>",
    "login --password %s",
    "my password is %s",
]

HARMLESS = [
    "The secret: be kind. Enter your password: it must be long. The password is incorrect.",
    "Bearer authentication beats basic authentication, said the bearer of basic news.",
    "max_tokens=4096, input_tokens: 1200, token_count = 17, total_tokens=123456, token: 123456",
    '{"token": "Hello", "logprob": -0.25, "max_tokens": 100000, "key": "user:42:profile"}',
    '{"next_page_token": "CiAKGjBpNDd2Nmp2Zml2", "eos_token": "<|endoftext|>"}',
    "def login(user: str, password: str, token: Optional[str] = None, api_key=None):",
    "client = OpenAI(api_key=os.environ['OPENAI_API_KEY'], token=get_token(), password=password)",
    "self.password = password\nself.api_key = key\ntoken = tokens[index]\nsecret = settings.client_secret",
    'CACHE_KEY = "_agents_tool_title"\ndef send(auth: AuthSettings | None, cookies: CookieTypes):  # no',
    "if password == confirmation and token != other: pass",
    'password = input("Password: ")\nprint("Your token: ", token, "is set")',
    "password: SecretStr\napi_key: ${API_KEY}\nsecret: <your secret>\nPASSWORD=$DB_PASSWORD",
    'headers = {"Authorization": f"Bearer {token}"}',
    "const {password: pass, token} = req.body; let secret = await load(); Token::new(kind)",
    'if line.startswith("-----BEGIN ' + 'PRIVATE KEY-----"): return True',
    "id = Column(Integer, primary_key=True); rows.sort(key=lambda row: row.key); monkey: banana123",
    "task-management-system-overview-2024 risk-or-reward-analysis disk-admin-tools sk-learn-as-a-nickname",
    "task-0123456789abcdef0123456789abcdef hf_hub_download npm_config_registry_url_override",
    "550e8400-e29b-41d4-a716-446655440000 chatcmpl-9xYzAbCdEfGhIjKlMnOp toolu_01A09q90qw90lq917835lq9",
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-4-20250514-v1:0",
    "meta-llama/Llama-3.1-8B-Instruct accounts/fireworks/models/llama-v3 ft:gpt-4o:acme::9xYz",
    "https://example.com/home/user/file.txt?next=/var/log/x http://localhost:8080/tmp/a@b git@host:org/a.git",
    "GET /api/users/42, POST /v1/chat/completions, /users/42/orders, GET /home/feed and /static/app.js",
    '@app.get("/data/items") </div> and/or 10/12/2024 a / b src/app/main.py ./tmp/x ../etc/y 2>/dev/null',
    "Plan A:\\nfirst\\nsecond, or match \\\\d+\\\\.\\\\w+ // a comment /* another */ /help",
    "こんにちは、世界 🙂 naïve Ünïcödé İstanbul: привет",
]
