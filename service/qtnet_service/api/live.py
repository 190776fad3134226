"""The routes that show live trading."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
