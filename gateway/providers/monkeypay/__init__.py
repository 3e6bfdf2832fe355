"""MonkeyPay: Pix in and out, and MED disputes."""
