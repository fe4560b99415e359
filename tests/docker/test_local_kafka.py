from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic


def test_a_broker_keeps_its_records_and_its_port_through_a_crash(own_broker):
    broker = own_broker()
    admin = KafkaAdminClient(bootstrap_servers=broker.address)
    admin.create_topics([NewTopic("kept", 1, 1)])
    admin.close()
    producer = KafkaProducer(bootstrap_servers=broker.address)
    producer.send("kept", b"before").get(30)
    producer.close()

    broker.kill()
    broker.start()

    reader = KafkaConsumer(
        "kept", bootstrap_servers=broker.address, auto_offset_reset="earliest", consumer_timeout_ms=30_000
    )
    assert next(reader).value == b"before"
    reader.close()
