lanes: 4
receipt: Merci
