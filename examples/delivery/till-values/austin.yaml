lanes: 2
receipt: Come back soon
