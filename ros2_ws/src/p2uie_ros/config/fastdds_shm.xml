<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory with room for large frames, and UDP for other machines. The camera driver needs it too. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>p2uie_shm</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>p2uie_udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="p2uie" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>p2uie_shm</transport_id>
        <transport_id>p2uie_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
