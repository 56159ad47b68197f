"""The vocabulary by which column names are classified. Patterns match `split_words(name)`."""

import re


def split_words(name: str) -> str:
    """Return `name` as lowercase words with single spaces: "OrderID" gives "order id"."""
    name = re.sub(r"(?<=.)#\s*$", " no", name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z][A-Za-z])", " ", name)
    return re.sub(r"[\W_]+", " ", name).strip().lower()


def _join_alternatives(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    return re.compile(_join_alternatives(*patterns))


_IDENTIFIER_WORDS = (
    *("id", "uuid", "guid", "identifier", "zip", "zipcode", "postcode"),
    *("isbn", "sku", "ssn", "ean", "upc"),
)
_CHINESE_IDENTIFIER_WORDS = (
    *("编号", "序号", "学号", "工号", "代码", "编码", "邮编"),
    *("电话", "手机号", "账号", "卡号", "单号", "证号"),
)
# Alone, each may name an identifier or an amount.
_ENTITIES = (
    *("customer", "cust", "client", "user", "member", "account", "order"),
    *("product", "item", "invoice", "student", "patient", "row"),
)
# These name an identifier only before one of `_KEY_WORDS`.
_NUMBERED_ENTITIES = (
    *("employee", "serial", "phone", "record", "case", "ticket", "card"),
    *("social security", "passport"),
)
_NUMBER_WORDS = ("no", "nr", "num", "number")
_KEY_WORDS = ("id", "key", *_NUMBER_WORDS)
_CREDENTIAL_WORDS = (
    *("e ?mail", "passport", "iban", "licen[cs]e"),
    *("user ?name", "login", "password", "token"),
)
_TIMESTAMP_WORDS = ("timestamp", "ts", "time", "date", "datetime", "epoch", "created", "updated")

IDENTIFIER = _compile_alternatives(
    r"^id\b",
    r"[^a-z]id$",
    rf"^(id|rec|seq|obs|s|sl|sr) ?{_join_alternatives(*_NUMBER_WORDS)}$",
    rf"\b{_join_alternatives(*_IDENTIFIER_WORDS)}$",
    rf"{_join_alternatives(*_CHINESE_IDENTIFIER_WORDS)}$",
    rf"\b{_join_alternatives(*_ENTITIES, *_NUMBERED_ENTITIES)} ?{_join_alternatives(*_KEY_WORDS)}$",
    r"(?<!of )\bcode$",  # not "lines of code"
    r"(?<!on )(?<!by )(?<!the )\b(tele)?phone( \d)?$",  # not "minutes on phone"
)
# What pandas calls an index that it saved without a name. As text, it holds the rows' names.
UNNAMED_INDEX = re.compile(r"^(unnamed|index level) \d+$")
# These also name counts and scores.
IDENTIFIER_IF_DISTINCT = _compile_alternatives(
    r"^(index|idx|key|number|row|rownames|record|obs|seqn?|serial|case|)$",
    rf"\b{_join_alternatives(*_NUMBER_WORDS)}$",
)
# These also name sums of money.
IDENTIFIER_IF_FIXED_WIDTH = re.compile(
    f"^{_join_alternatives(*_ENTITIES, 'ref', 'reference', 'mobile')}$"
)
RANK = _compile_alternatives(r"\b(rank|ranking|rk)\b", "排名", "名次")
CLUSTER_LABEL = _compile_alternatives(
    r"\b(cluster|segment|k ?means)( ?(id|label|no|number|k? ?\d+))*$",
    r"^(clusters|labels?|cluster (k ?means|km|old|prev|previous|pred))$",
    "聚类",
)
LATITUDE = _compile_alternatives(r"\b(lat|latitude)\b", "纬度")
LONGITUDE = _compile_alternatives(r"\b(lon|lng|long|longitude)\b", "经度")
CREDENTIAL = _compile_alternatives(rf"\b{_join_alternatives(*_CREDENTIAL_WORDS)}\b", "邮箱")
ROW_NAME = _compile_alternatives("name", "title", "label", "姓名", "名称", "名字")
TIMESTAMP = _compile_alternatives(
    rf"\b{_join_alternatives(*_TIMESTAMP_WORDS)}\b", " at$", "时间", "日期"
)
DATE = _compile_alternatives(r"\b(date|birthday|dob)\b", "^(joined|created|updated)$", "日期")
PREPOSITION = re.compile(f" {_join_alternatives('at', 'on', 'to', 'by', 'since')} ")
