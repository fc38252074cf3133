"""The usual names of columns: for each kind, the roles that a column can play and the headers that mean each.

Roles take columns in the order given, and earlier names win. Case, spaces, underscores and units do not matter.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache

from qlib_ext.errors import ConfigError
from qlib_ext.importers.cells import MULTIPLES

MEMBER = """
    con_code s_con_windcode s_info_stockwindcode 成分券代码 成份券代码 成分股代码 成份股代码 样本代码 constituent_code
    stock stock_code stock_id instrument 股票代码 a股代码 持仓股票代码 品种代码 stock_symbol gpdm
"""
SECURITY = """
    ts_code s_info_windcode wind_code wind代码 secucode 证券代码 security_code sec_code order_book_id symbol code
    ticker stkcd 代码 security 股票
"""
STOCK = f"{MEMBER} {SECURITY}"
DATE = """
    date known trade_date trade_dt datetime day trading_day 日期 交易日期 交易日 数据日期 as_of as_of_date
    snapshot_date time 时间
"""
UPDATED = "update_date update_time 更新日期 更新时间"
START = """
    start start_date in_date entry_dt entry_date s_con_indate begin_date begin_dt effective_date change_date 计入日期
    纳入日期 调入日期 开始日期 起始日期 生效日期 变更日期 实施日期 纳入时间 计入时间
"""
END = "end out_date remove_dt remove_date s_con_outdate end_dt 剔除日期 调出日期 结束日期 撤销日期 终止日期"
ANNOUNCED = """
    f_ann_date ann_date ann_dt pub_date publish_date announce_date announcement_date announced notice_date 公告日期
    公告日 披露日期 发布日期
"""
PERIOD = """
    period_end f_prt_enddate end_date report_date rpt_date report_period stat_date period quarter 报告期 截止日期
    截止日 报告日期 季度 标签
"""
# Documented by their vendors as percentages, with no sign in the header.
IN_PERCENT = """
    f_prt_stkvaluetonav 占净值比例 占基金净值比 占基金净值比例 占基金资产净值比例 占净值比 proportion stk_mkv_ratio
    jzbl netasset_ratio proportiontonetvalue
"""
# New shares for every ten held: in all, as bonus shares, and converted from reserves.
PER_TEN = (
    "送转股份-送转总比例 送转总比例 送转比例 songzhuangu bonus_it_ratio",
    "送股 送股比例 送转股份-送股比例 送转股份-送转比例 dividend_ratio bonus_ratio",
    "转增 转股 转增比例 转股比例 送转股份-转股比例 transfer_ratio it_ratio",
)

ROLES = {
    "industry": {
        "stock": STOCK,
        "industry": """
            l1_name sw_l1_name sw_l1 sw1 industry_l1 level1 first_industry_name 一级行业 一级行业名称 申万一级行业
            申万一级 申万1级 新版一级行业 中信一级行业 中信一级 中证一级行业分类简称 中证一级行业 industry
            industry_name industry_sw industry_sw_2021 industry_citic 所属行业 所属行业名称 行业名称
            行业 所属申万行业 所属申万行业名称 申万行业 所属中信行业 所属中信行业名称 中信行业 所属同花顺行业
            所属东财行业 东财行业 所处行业 主营行业 细分行业 行业门类 板块名称 board_name c_name class sector jq_l1
            zjw industry_code 行业代码 sw_ind_code citics_ind_code wind_ind_code l1_code index_name index_code
        """,
        "subindustry": """
            subindustry l2_name sw_l2_name sw_l2 sw2 industry_l2 level2 second_industry_name 二级行业 二级行业名称
            申万二级行业 申万二级 申万2级 新版二级行业 中信二级行业 中信二级 中证二级行业分类简称
            中证二级行业 行业次类 行业大类 jq_l2 l2_code
        """,
        "source": "industry_classification 分类标准 scheme source",
        "date": DATE,
        "start": START,
        "end": f"{END} end_date",
        "announced": ANNOUNCED,
        "updated": UPDATED,
    },
    "concepts": {
        "stock": STOCK,
        "business": "bz_item 主营构成 item_name s_segment_item 主营业务 主营产品 main_business",
        "business_type": "分类类型 分类方向 mainop_type bz_code bz_type",
        "concept": """
            concept concept_name 概念名称 概念 板块名称 board_name block_name c_name theme 题材 题材名称 wind_sec_name
            sector_name sector class 板块
        """,
        "concepts": "concepts 所属概念 概念板块 所属概念板块 所属板块 所属热门概念 产品类型",
        "concept_id": "concept_code concept_id 概念代码 板块代码 board_code wind_sec_code ts_code",
        "source": "source",
        "date": DATE,
        "start": START,
        "end": END,
        "period_end": PERIOD,
        "announced": ANNOUNCED,
        "updated": UPDATED,
    },
    "holdings": {
        "stock": f"{MEMBER} symbol {SECURITY}",
        "fund": """
            fund fund_code fund_id fcode 基金代码 holder_code ts_code s_info_windcode code 代码 基金名称 基金简称
            fund_name 基金
        """,
        "weight": f"""
            weight {IN_PERCENT} 持仓占比 持仓比例 权重 占比 比例 nav_ratio hold_ratio holding_ratio ratio pct percent
            占股票市值比
        """,
        "period_end": f"{PERIOD} date 日期",
        "announced": f"{ANNOUNCED} known",
    },
    "shares": {
        "stock": STOCK,
        "total_shares": """
            total_shares total_share tot_shr tot_shr_today capitalization share_total totals 总股本 a股总股本 总股数
            zongguben
        """,
        "float_shares": """
            float_shares float_share float_a_shr float_a_shr_today float_a_shares circulating_cap liqa_share
            listed_a_shares outstanding_share outstanding share_rmb share_trade_total 已上市流通a股 流通a股
            a股流通股本 人民币普通股 流通股本 流通股 已流通股份 liutongguben
        """,
        "total_cap": "total_mv s_val_mv market_cap mktcap total_cap 总市值",
        "float_cap": "circ_mv s_dq_mv circulating_market_cap nmc float_cap 流通市值",
        "price": "close s_dq_close_today trade price 收盘价 当日收盘价 最新价 现价 收盘",
        "date": f"{DATE} change_dt change_date 变动日期 变更日期",
        "period_end": PERIOD,
        "announced": ANNOUNCED,
        "reason": "change_reason 变动原因",
    },
    "splits": {
        "stock": STOCK,
        "ratio": "ratio split_ratio",
        "new_shares": f"stk_div 每股送转 每股送转比例 {PER_TEN[0]}",
        "bonus": f"s_div_bonusrate divid_stocks_ps stk_bo_rate 每股送股 每股送股比例 {PER_TEN[1]}",
        "converted": f"s_div_conversedrate divid_reserve_to_stock_ps stk_co_rate 每股转增 每股转增比例 {PER_TEN[2]}",
        "date": f"ex_date ex_dt a_xr_date divid_operate_date ex_dividend_date 除权除息日 a股除权除息日 除权日 {DATE}",
    },
    "st": {
        "stock": STOCK,
        "flag": "is_st st s_type_st st_flag 是否st public_status",
        "name": """
            变更后简称 实施后名称 new_name display_name name s_info_name code_name stock_name sec_name 股票简称
            证券简称 股票名称 证券名称 名称 简称
        """,
        "date": DATE,
        "start": f"{START} 戴帽日期",
        "end": f"{END} end_date 摘帽日期",
        "updated": UPDATED,
    },
    "index-weights": {
        "stock": STOCK,
        "index": "index index_code 指数代码 ts_code s_info_windcode index_id benchmark 指数名称 index_name 指数",
        "weight": "weight i_weight weights 权重 最新权重 权重比例",
        "date": f"{DATE} end_date 截止日期",
        "updated": UPDATED,
    },
}
# A table of names for industry codes, which has no stocks.
LABEL_ROLES = {
    "code": "industry_code 行业代码 industriescode index_code",
    "label": "industry_name 行业名称 industriesname 三级行业名称 name",
    "subindustry": "二级行业名称",
    "industry": "一级行业名称",
}
# The multiple that a vendor documents for a header which shows none. Here underscores matter: Tushare's total_share is
# in ten thousands, and Baostock's totalShare is not.
MULTIPLE_OF = {
    name: multiple
    for multiple, headers in {
        0.01: IN_PERCENT,
        1: "total_shares float_shares outstanding_share",
        1e4: """
            total_share float_share tot_shr tot_shr_today float_a_shr float_a_shr_today capitalization circulating_cap
            share_total share_rmb share_trade_total total_mv circ_mv s_val_mv s_dq_mv mktcap nmc
        """,
        1e8: "totals outstanding",
    }.items()
    for name in headers.split()
}
# Headers that give away whose concepts or industries a file holds.
SOURCES = {
    "citic": "citics_ind_code industry_citic 中信一级行业 中信一级 中信行业 所属中信行业 所属中信行业名称",
    "shenwan-names": """
        l1_name sw_l1 sw_l1_name 申万一级行业 申万一级 申万1级 新版一级行业 申万行业 所属申万行业 所属申万行业名称
        industry_sw industry_sw_2021
    """,
    "csi": "中证一级行业分类简称 中证一级行业",
    "wind": "s_info_windcode s_con_windcode wind_code wind代码",
    "tushare": "ts_code con_code",
    "sina": "changepercent c_name",
    "eastmoney": "最新价 板块名称 板块代码 所处行业",
    "tongdaxin": "block_name 细分行业",
}


def key(header: str) -> str:
    """A header without case, spacing, units, Wind's ``[parameters]`` or CSIndex's English after the Chinese."""
    text = unicodedata.normalize("NFKC", header).lower().strip(" \t\r\n\ufeff\"'#")
    # The one parameter that says what the column is.
    text = re.sub(r"(?s)所属(申万|中信)?.*\[行业级别\]\s*(.级).*", r"\1\2行业", text)
    text = re.sub(r"\(.*?\)|\[.*|[%\s_.-]", "", text, flags=re.DOTALL)
    return re.sub(r"(?<=[\u4e00-\u9fff])(?!st$)[a-z0-9]+$", "", text)


@cache
def keys(names: str) -> tuple[str, ...]:
    return tuple(map(key, names.split()))


def find_roles(
    header: Sequence[str], roles: Mapping[str, str], chosen: Mapping[str, str] | None = None
) -> dict[str, int]:
    """The position of the column for each role that has one. ``chosen`` maps roles to headers, and wins."""
    headers = [key(name) for name in header]
    found, chosen = {}, chosen or {}
    for role, name in chosen.items():
        if name in header or key(name) in headers:
            found[role] = header.index(name) if name in header else headers.index(key(name))
    for role, names in roles.items():
        free = [
            place for name in keys(names) if name in headers and (place := headers.index(name)) not in found.values()
        ]
        if free and role not in chosen:
            found[role] = free[0]
    return found


def has_any(header: Sequence[str], names: str) -> bool:
    """Whether a header has one of these columns, which give a vendor's layout away."""
    return not set(map(key, header)).isdisjoint(keys(names))


def day_in(header: str) -> str | None:
    """The day that Wind's terminal writes into a header, as in ``总股本 [交易日期] 2020-01-02``."""
    match = re.search(r"\[\w*日期\]\s*(\d[\d/-]{7,9})", header)
    return match[1] if match else None


def check_roles(kind: str, roles: Sequence[str]) -> None:
    for role in roles:
        if role not in ROLES[kind]:
            raise ConfigError(f'Unknown role "{role}" for {kind}. Choose from: {", ".join(ROLES[kind])}.')


def multiple_in(header: str) -> float | None:
    """What one unit of a column is worth, if its header or its vendor says."""
    text = unicodedata.normalize("NFKC", header).lower().strip()
    if key(text) in keys(" ".join(PER_TEN)) and "每股" not in text:
        # Sina heads them "送股(股)".
        return 0.1
    named = MULTIPLES | {"percent": 0.01, "pct": 0.01, "(股)": 1, "(元)": 1, "] 股": 1, "] 元": 1, "10股": 0.1}
    return next((multiple for unit, multiple in named.items() if unit in text), MULTIPLE_OF.get(text.replace(" ", "_")))


def source_of(header: Sequence[str]) -> str | None:
    return next((source for source, names in SOURCES.items() if has_any(header, names)), None)
