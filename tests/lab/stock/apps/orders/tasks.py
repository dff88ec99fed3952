from pathlib import Path

from .celery import app
from .models import Order


@app.task
def send_receipt(order_id, file):
    Order.objects.filter(id=order_id).update(receipt_sent=True)
    Path(file).unlink()
