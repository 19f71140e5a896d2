"""Notifications: each receiver's outbox and delivery, mutes, and webhooks, Apprise and MQTT."""
