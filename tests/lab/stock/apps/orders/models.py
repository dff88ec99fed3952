from django.db import models


class Order(models.Model):
    sku = models.TextField()
    cents = models.IntegerField()
    receipt_sent = models.BooleanField(default=False)

    class Meta:
        db_table = "orders"


class Shipment(models.Model):
    order_number = models.BigIntegerField()
    status = models.TextField()

    class Meta:
        db_table = "shipments"
