"""All of Cook's routes."""

from fastapi import APIRouter

from framework.cook import about, agent, changes, fairness, lookups, retries, stats

router = APIRouter()
for subject in (changes, retries, lookups, fairness, stats, about, agent):
    router.include_router(subject.router)
