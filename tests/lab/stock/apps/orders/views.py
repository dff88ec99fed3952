import json
from pathlib import Path

import requests
from django.conf import settings
from django.http import JsonResponse

from .models import Order, Shipment
from .tasks import send_receipt


def order_list(request):
    orders = list(Order.objects.order_by("-id").values("id", "sku", "cents")[:50])
    shipments = Shipment.objects.filter(order_number__in=[order["id"] for order in orders])
    statuses = dict(shipments.values_list("order_number", "status"))
    for order in orders:
        order["status"] = statuses.get(order["id"])
    return JsonResponse({"orders": orders})


def checkout(request):
    basket = json.loads(request.body)
    headers = {"Authorization": f"Bearer {settings.PAYMENTS_KEY}"}
    charge = requests.post(f"{settings.PAYMENTS_URL}/v1/charges", json=basket, headers=headers, timeout=10)
    charge.raise_for_status()
    order = Order.objects.create(sku=basket["sku"], cents=basket["cents"])
    receipt = Path(settings.RECEIPTS_FOLDER, f"{order.id}.txt")
    receipt.write_text(f"{order.sku}: {order.cents}\n")
    send_receipt.delay(order.id, str(receipt))
    return JsonResponse({"id": order.id}, status=201)
