"""The nodes that runs have found bad, which later jobs keep away from for a while."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import delete, select

from perfsweep.store.database import Store
from perfsweep.store.tables import BadNode, now


def remember(store: Store, cluster: str, whys: Mapping[str, str], run_id: str, seconds: int) -> None:
    with store.alone() as session:
        for node, why in whys.items():
            until = now() + timedelta(seconds=seconds)
            session.merge(BadNode(cluster=cluster, node=node, why=why, run_id=run_id, until=until))


def remembered(store: Store, cluster: str = "") -> list[BadNode]:
    """Of one cluster or all, the latest first."""
    query = select(BadNode).where(BadNode.until > now()).order_by(BadNode.until.desc(), BadNode.node)
    with store.session() as session:
        return list(session.scalars(query.filter_by(cluster=cluster) if cluster else query))


def forget(store: Store, nodes: Collection[BadNode]) -> None:
    with store.alone() as session:
        for each in nodes:
            session.execute(delete(BadNode).filter_by(cluster=each.cluster, node=each.node))
